"""The checker: which words of an answer do its passages not support?"""

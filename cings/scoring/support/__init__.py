"""The support checker: which of an answer's sentences do its passages support?"""

"""YAML keeps the last of two equal keys, and would silently lose a block of options."""

import yaml


def require_distinct_keys(text: str | bytes) -> None:
    pending, seen = [yaml.compose(text, yaml.SafeLoader)], set()
    while pending:
        if id(node := pending.pop()) in seen:  # through an alias
            continue
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                if str(key.value) in names:
                    problem = f"a key is repeated: {key.value}"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                names.add(str(key.value))
                pending.append(value)

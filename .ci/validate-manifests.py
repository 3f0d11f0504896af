#!/usr/bin/env python3
"""Validates manifests against custom resource definitions: validate-manifests.py MANIFESTS CRD...

It is as strict as `kubectl apply`, so a field that a definition lacks is an error. It reads YAML 1.1, as
Kubernetes does. It needs PyYAML and jsonschema.
"""
import pathlib
import sys

import jsonschema
import yaml

METADATA = {
    "type": "object",
    "required": ["name"],
    "properties": {
        "name": {"type": "string", "pattern": "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"},
        "labels": {"additionalProperties": {"type": "string", "pattern": "^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$"}},
        "annotations": {"additionalProperties": {"type": "string"}},
    },
}


def close(schema):
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
        for field in schema["properties"].values():
            close(field)
    if "items" in schema:
        close(schema["items"])


def validators(files):
    for file in files:
        definition = yaml.safe_load(file.read_text())["spec"]
        for version in definition["versions"]:
            schema = version["schema"]["openAPIV3Schema"]
            schema["properties"]["metadata"] = METADATA
            close(schema)
            key = (f"{definition['group']}/{version['name']}", definition["names"]["kind"])
            yield key, jsonschema.Draft4Validator(schema)


def main():
    manifests, *definitions = map(pathlib.Path, sys.argv[1:])
    by_kind = dict(validators(definitions))
    documents = list(yaml.safe_load_all(manifests.read_text(encoding="utf-8")))
    errors = [
        f"{document['metadata']['name']}: {error.json_path}: {error.message}"
        for document in documents
        for error in by_kind[document["apiVersion"], document["kind"]].iter_errors(document)
    ]
    if errors:
        sys.exit("\n".join(errors))
    print(f"{len(documents)} manifests are valid.")


main()

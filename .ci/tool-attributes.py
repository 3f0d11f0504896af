#!/usr/bin/env python3
"""Prints assets/tool-attributes.tsv: what Terraform and Config Connector can say of a cluster and a pool.

An export writes every attribute in that table. Run this after moving to a newer provider or newer CRDs:

    python3 .ci/tool-attributes.py TERRAFORM_PREFIX CRD_FOLDER > assets/tool-attributes.tsv

TERRAFORM_PREFIX holds bin/terraform and plugins. It needs PyYAML.
"""
import json
import pathlib
import subprocess
import sys
import tempfile

import yaml

RESOURCES = ["google_container_cluster", "google_container_node_pool"]
# A cluster repeats a pool's attributes under these. Pools are exported by themselves.
POOL_COPIES = {"node_pool", "node_config", "nodeConfig"}
KINDS = {
    "bool": "flag", "boolean": "flag", "number": "number", "integer": "number", "string": "text",
    "list": "list", "set": "list", "array": "list", "map": "map", "object": "map",
}


def provider_schemas(prefix):
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "main.tf").write_text('provider "google" {}\n')

        def terraform(*arguments):
            environment = {"HOME": folder, "CHECKPOINT_DISABLE": "1"}
            return subprocess.check_output([prefix / "bin/terraform", *arguments], cwd=folder, env=environment)

        terraform("init", f"-plugin-dir={prefix / 'plugins'}")
        [provider] = json.loads(terraform("providers", "schema", "-json"))["provider_schemas"].values()
    return provider["resource_schemas"]


def terraform_inputs(block, at=""):
    """Yields (attribute, kind, required)."""
    for name, attribute in block.get("attributes", {}).items():
        if attribute.get("required") or attribute.get("optional"):
            kind = attribute["type"] if isinstance(attribute["type"], str) else attribute["type"][0]
            yield at + name, KINDS[kind], attribute.get("required", False)
    for name, nested in block.get("block_types", {}).items():
        yield at + name, "block" if nested.get("max_items") == 1 else "blocks", "min_items" in nested
        yield from terraform_inputs(nested["block"], f"{at}{name}.")


def manifest_inputs(schema, at=""):
    """Yields (attribute, kind, required)."""
    for name, field in schema["properties"].items():
        required = name in schema.get("required", [])
        inner = field.get("items", field)
        if "external" in inner.get("properties", {}):
            yield at + name, "reference", required
        elif "properties" in inner:
            yield at + name, "block" if inner is field else "blocks", required
            yield from manifest_inputs(inner, f"{at}{name}.")
        else:
            yield at + name, KINDS[field["type"]], required


def main():
    prefix, crds = (pathlib.Path(argument).resolve() for argument in sys.argv[1:])
    schemas = provider_schemas(prefix)
    inputs = {name: terraform_inputs(schemas[name]["block"]) for name in RESOURCES}
    for file in sorted(crds.glob("*.yaml")):
        definition = yaml.safe_load(file.read_text())["spec"]
        [version] = definition["versions"]
        spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        inputs[definition["names"]["kind"]] = manifest_inputs(spec)

    print("resource\tattribute\tkind\trequired")
    for resource, attributes in inputs.items():
        for attribute, kind, required in attributes:
            if not (resource.lower().endswith("cluster") and attribute.split(".")[0] in POOL_COPIES):
                print(resource, attribute, kind, json.dumps(required), sep="\t")


main()

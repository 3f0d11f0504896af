#!/usr/bin/env python3
"""Validates .sarif and .junit files: validate-evidence.py SCHEMAS FILE...

SCHEMAS is a folder with sarif.json and junit.xsd. It needs jsonschema and lxml.
"""
import json
import pathlib
import sys

import jsonschema
from lxml import etree

schemas, *files = map(pathlib.Path, sys.argv[1:])
sarif = json.loads((schemas / "sarif.json").read_text())
junit = etree.XMLSchema(etree.parse(schemas / "junit.xsd"))
for file in files:
    try:
        if file.suffix == ".sarif":
            jsonschema.validate(json.loads(file.read_text()), sarif, format_checker=jsonschema.FormatChecker())
        else:
            junit.assertValid(etree.parse(file))
    except (ValueError, jsonschema.ValidationError, etree.LxmlError) as error:
        sys.exit(f"{file.name}: {error}")

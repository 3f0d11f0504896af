//! This module merges the lines that fleetglass suggests into Terraform code, as a person would.

use hcl::{Body, Expression, Structure};

/// A `# remove NAME` comment is parsed as an attribute with this prefix, since a parser drops comments.
const REMOVE: &str = "remove__";

fn name(structure: &Structure) -> &str {
    match structure {
        Structure::Attribute(attribute) => attribute.key(),
        Structure::Block(block) => block.identifier(),
    }
}

fn merge(code: &mut Body, edits: Body) {
    let mut replaced = String::new();
    for edit in edits {
        if let Some(removed) = name(&edit).strip_prefix(REMOVE) {
            replaced = removed.into();
            code.0.retain(|old| name(old) != replaced);
            continue;
        }
        match (code.iter_mut().find(|old| name(old) == name(&edit) && name(old) != replaced), edit) {
            (Some(Structure::Block(old)), Structure::Block(new)) => merge(&mut old.body, new.body),
            (Some(Structure::Attribute(old)), Structure::Attribute(new)) => match (&mut old.expr, new.expr) {
                (Expression::Array(ignored), Expression::Array(more))
                    if new.key.as_str() == "ignore_changes" =>
                {
                    ignored.extend(more);
                }
                (value, new) => *value = new,
            },
            (Some(old), new) => *old = new,
            (None, new) => code.0.push(new),
        }
    }
}

pub fn amended<'a>(code: &str, address: &str, lines: impl IntoIterator<Item = &'a str>) -> String {
    let as_code = |line: &str| match line.trim().strip_prefix("# remove ") {
        Some(rest) => format!("{REMOVE}{} = true\n", rest.split(',').next().unwrap()),
        None => format!("{line}\n"),
    };
    let mut code = hcl::parse(code).unwrap();
    let is_addressed =
        |block: &&mut hcl::Block| block.labels.iter().map(|label| label.as_str()).eq(address.split('.'));
    let resource = code.blocks_mut().find(is_addressed).unwrap_or_else(|| panic!("no {address}"));
    merge(&mut resource.body, hcl::parse(&lines.into_iter().map(as_code).collect::<String>()).unwrap());
    hcl::to_string(&code).unwrap()
}

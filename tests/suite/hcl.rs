//! Merges lines into Terraform code as a person would. It knows only the layout that fleetglass writes.

enum Node {
    Line(String),
    Block(String, Vec<Node>),
}

impl Node {
    fn name(&self) -> &str {
        let (Self::Line(text) | Self::Block(text, _)) = self;
        text.split(' ').next().unwrap()
    }

    fn text(&self) -> String {
        match self {
            Self::Line(line) => format!("{line}\n"),
            Self::Block(head, inner) => {
                format!("{head} {{\n{}}}\n", inner.iter().map(Self::text).collect::<String>())
            }
        }
    }
}

fn parse<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Vec<Node> {
    let mut nodes = Vec::new();
    while let Some(line) = lines.next().map(str::trim).filter(|line| *line != "}") {
        nodes.push(
            line.strip_suffix(" {")
                .map_or(Node::Line(line.into()), |head| Node::Block(head.into(), parse(lines))),
        );
    }
    nodes
}

fn merge(code: &mut Vec<Node>, edits: Vec<Node>) {
    let mut replaced = String::new();
    for edit in edits {
        if let Some(name) = edit.text().strip_prefix("# remove ") {
            replaced = name.split([',', '\n']).next().unwrap().into();
            code.retain(|node| node.name() != replaced);
            continue;
        }
        match (code.iter_mut().find(|node| node.name() == edit.name() && node.name() != replaced), edit) {
            (Some(Node::Block(_, inner)), Node::Block(_, edits)) => merge(inner, edits),
            (Some(Node::Line(old)), Node::Line(new)) if new.starts_with("ignore_changes") => {
                *old = format!("{}, {}", old.strip_suffix(']').unwrap(), new.split_once('[').unwrap().1)
            }
            (Some(old), new) => *old = new,
            (None, new) => code.push(new),
        }
    }
}

pub fn amended<'a>(code: &str, address: &str, lines: impl IntoIterator<Item = &'a str>) -> String {
    let (mut nodes, head) =
        (parse(&mut code.lines()), format!("resource \"{}\"", address.replace('.', "\" \"")));
    let Some(Node::Block(_, resource)) = nodes.iter_mut().find(|node| node.text().starts_with(&head)) else {
        panic!("no {address}")
    };
    merge(resource, parse(&mut lines.into_iter()));
    nodes.iter().map(Node::text).collect()
}

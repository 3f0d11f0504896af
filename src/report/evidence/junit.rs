//! This module writes JUnit XML. A result that causes exit code 3 is a failure, and one that causes exit code 4 is an error.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Case, Evidence};
use crate::checks::Severity;
use crate::report::formats::Unwritable;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Mark {
    Failure,
    Error,
    Skipped,
}

struct Test {
    class: String,
    name: String,
    /// The result's kind, message and detail lines. It is `None` if the test passed.
    result: Option<(Mark, String, Vec<String>)>,
}

/// Replaces control characters, U+FFFE and U+FFFF, which XML forbids even when they are escaped.
fn legal(text: &str) -> String {
    text::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Test {
    fn of(case: &Case) -> Self {
        let mark = match case.severity {
            _ if !case.counts => Mark::Skipped,
            Severity::Unknown => Mark::Error,
            _ => Mark::Failure,
        };
        let owner =
            case.amendment.iter().flat_map(|one| [one.address.clone()].into_iter().chain(one.lines.clone()));
        let details = [case.excuse.clone().unwrap_or(case.fix.into())].into_iter().chain(owner).collect();
        let message = format!("{}: {}", case.severity, case.message);
        Self { class: case.resource.clone(), name: case.name(), result: Some((mark, message, details)) }
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let (class, name) = (legal(&self.class), legal(&self.name));
        let element =
            writer.create_element("testcase").with_attributes([("classname", &*class), ("name", &*name)]);
        let Some((mark, message, details)) = &self.result else { return element.write_empty().map(drop) };
        let details = text::join(details.iter().map(|line| legal(line)), "\n");
        let write = |writer: &mut Writer<Vec<u8>>| {
            let result =
                writer.create_element(<&str>::from(mark)).with_attribute(("message", &*legal(message)));
            result.write_text_content(BytesText::new(&details)).map(drop)
        };
        element.write_inner_content(write).map(drop)
    }
}

impl Evidence {
    fn tests(&self) -> Vec<Test> {
        let unread = self.gaps.iter().map(|gap| Test {
            class: "fleet".into(),
            name: text::excerpt(gap),
            result: Some((Mark::Error, gap.clone(), Vec::new())),
        });
        let passed = self.passed.iter().map(|class| Test {
            class: class.clone(),
            name: self.command.into(),
            result: None,
        });
        unread.chain(self.cases.iter().map(Test::of)).chain(passed).collect()
    }

    pub fn junit(&self) -> Result<String, Unwritable> {
        let tests = self.tests();
        let count = |wanted| {
            tests.iter().filter(|test| matches!(test.result, Some((mark, ..)) if mark == wanted)).count()
        };
        let totals = [
            ("name", format!("fleetglass {}", self.command)),
            ("tests", tests.len().to_string()),
            ("failures", count(Mark::Failure).to_string()),
            ("errors", count(Mark::Error).to_string()),
        ];
        let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
        let suite = |writer: &mut Writer<Vec<u8>>| {
            let suite = writer.create_element("testsuite").with_attributes(totals());
            let suite = suite.with_attribute(("skipped", &*count(Mark::Skipped).to_string()));
            suite.write_inner_content(|writer| tests.iter().try_for_each(|test| test.write(writer))).map(drop)
        };
        let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
        writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        writer.create_element("testsuites").with_attributes(totals()).write_inner_content(suite)?;
        Ok(String::from_utf8_lossy(&writer.into_inner()).into_owned() + "\n")
    }
}

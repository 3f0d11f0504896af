//! One table of actions drives the keys, the hint line, the help, the palette and the key reference.

use super::dialog::NodeWork;
use super::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Show(View),
    NextTab,
    PreviousTab,
    Move(Motion),
    Left,
    Right,
    Open,
    /// Goes into the selection's cluster.
    Drill(View),
    Kubelets,
    Connector,
    Back,
    Filter,
    SaveFilter,
    NextMatch,
    PreviousMatch,
    Sort,
    Reverse,
    Columns,
    AddColumn,
    DropColumn,
    Resize,
    Upgrade,
    Autoscale,
    ClosePort,
    Fix,
    Edit,
    Undo,
    Nodes(NodeWork),
    RollOut,
    Pause,
    Mark,
    MarkAll,
    MarkRange,
    MarkNone,
    /// Opens the menu of changes for all that are marked.
    Each,
    Group,
    GroupByLabel,
    Fold,
    Lens,
    MapPools,
    Snooze,
    Diff,
    Expected,
    Refresh,
    Palette,
    Contexts,
    External(External),
    Export,
    ExportAs(Export),
    /// A command from the config, by its place there.
    Custom(usize),
    Help,
    Quit,
}

/// Takes the selected cluster or pool somewhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum External {
    CopyId,
    CopyCommand,
    CopyLines,
    Console,
    Logs,
    K9s,
    Shell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Export {
    Csv,
    Json,
    Markdown,
}

impl Action {
    /// A config may be older than the action, and have its key for something else. The config then wins.
    pub fn gives_way(self) -> bool {
        matches!(
            self,
            Self::Drill(_)
                | Self::Nodes(_)
                | Self::Kubelets
                | Self::Connector
                | Self::Show(View::Pending | View::Timeline | View::Calendar | View::Costs | View::Handover)
                | Self::MarkAll
                | Self::MarkRange
                | Self::MarkNone
                | Self::Each
                | Self::Group
                | Self::GroupByLabel
                | Self::Fold
                | Self::Lens
                | Self::MapPools
                | Self::Snooze
                | Self::External(External::CopyLines)
        )
    }

    /// Whether what it does depends on the rows on the screen.
    pub fn needs_rows(self) -> bool {
        use Action::*;
        !matches!(self, Show(_) | NextTab | PreviousTab | Back | Filter | Expected | Refresh | Help | Quit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

impl Motion {
    /// Where a cursor at `at` lands, among `length` places of which `page` are visible.
    pub fn apply(self, at: usize, length: usize, page: usize) -> usize {
        match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => at + 1,
            Self::PageUp => at.saturating_sub(page.max(1)),
            Self::PageDown => at + page.max(1),
            Self::Top => 0,
            Self::Bottom => length,
        }
        .min(length.saturating_sub(1))
    }
}

pub struct Binding {
    pub action: Action,
    /// Its name in the config and in the palette.
    pub id: &'static str,
    /// Unless the config gives others.
    pub keys: &'static [&'static str],
    /// A word for the hint line.
    pub word: &'static str,
    pub help: &'static str,
}

const fn bind(
    action: Action,
    id: &'static str,
    keys: &'static [&'static str],
    word: &'static str,
    help: &'static str,
) -> Binding {
    Binding { action, id, keys, word, help }
}

const fn plain(
    action: Action,
    id: &'static str,
    keys: &'static [&'static str],
    help: &'static str,
) -> Binding {
    bind(action, id, keys, id, help)
}

#[rustfmt::skip]
pub static SECTIONS: &[(&str, &[Binding])] = &[
    ("Change (each opens a plan, and sends nothing yet)", &[
        plain(Action::Resize, "resize", &["s"], "Resize the pool"),
        plain(Action::Upgrade, "upgrade", &["u"], "Upgrade the pool, or the cluster's control plane"),
        plain(Action::Autoscale, "autoscale", &["a"], "Edit the pool's autoscaling"),
        bind(Action::ClosePort, "close-port", &["p"], "close port", "Close the kubelet read-only port"),
        plain(Action::Nodes(NodeWork::Cordon), "cordon", &["i"], "Cordon the pool, or the node"),
        plain(Action::Nodes(NodeWork::Uncordon), "uncordon", &["U"], "Uncordon it"),
        plain(Action::Nodes(NodeWork::Drain), "drain", &["D"], "Drain it, within the disruption budgets"),
        bind(Action::Nodes(NodeWork::Remove), "remove-node", &["X"], "remove", "Drain a node, and delete its VM"),
        plain(Action::Fix, "fix", &["f"], "Fix the finding, or restore the drifted field"),
        plain(Action::Edit, "edit", &["e"], "Every other change; in Rollouts, resume, approve, skip or abort"),
        bind(Action::RollOut, "roll-out", &["R"], "roll out", "Roll a change out to the marked, or to all with this finding"),
        bind(Action::Each, "change-marked", &["J"], "change marked", "Freeze, resize, restore or otherwise change all marked, as one job"),
        plain(Action::Undo, "undo", &["z"], "In the history, undo the change"),
    ]),
    ("Look", &[
        bind(Action::Palette, "palette", &[":"], "go to", "Find any action, cluster, pool, context or filter"),
        plain(Action::Open, "details", &["enter"], "Open details; from there a cluster's pools, a pool's nodes, and so on down"),
        bind(Action::Drill(View::Timeline), "its-timeline", &["t"], "timeline", "What has happened to the cluster or pool, and who did it"),
        plain(Action::Back, "back", &["esc"], "Back one step; else clear a result, the filter or the marks"),
        plain(Action::Filter, "filter", &["/"], "Filter as you type, and Tab completes; in details, search"),
        bind(Action::SaveFilter, "save-filter", &["F"], "save filter", "Save the filter under a name, for use as @name"),
        bind(Action::NextMatch, "next-match", &["n"], "next", "The next match"),
        bind(Action::PreviousMatch, "previous-match", &["N"], "previous", "The previous match"),
        plain(Action::Sort, "sort", &["o"], "Sort by the next column"),
        plain(Action::Reverse, "reverse", &["O"], "Reverse the order"),
        plain(Action::Group, "group", &["="], "Group by environment, project, region or cluster"),
        plain(Action::GroupByLabel, "group-by-label", &["#"], "Group by a label"),
        plain(Action::Fold, "fold", &["_"], "Fold or unfold every group"),
        bind(Action::Lens, "map-shows", &["m"], "map", "In the Overview, map health, version, load or drift"),
        bind(Action::MapPools, "map-pools", &["M"], "pools", "In the Overview, map clusters or only pools"),
        plain(Action::Columns, "columns", &["C"], "Choose the columns"),
        bind(Action::AddColumn, "add-column", &["+"], "add column", "In Settings, add any API path as a column"),
        bind(Action::DropColumn, "drop-column", &["-"], "drop column", "In Settings, drop the column added last"),
        plain(Action::Pause, "pause", &["S"], "In Rollouts, start no more steps"),
        plain(Action::Expected, "expected", &["x"], "In Drift, show or hide what is expected to differ"),
        plain(Action::Contexts, "context", &["c"], "Switch to another context"),
        plain(Action::Refresh, "refresh", &["ctrl-r"], "Read everything now"),
        plain(Action::Help, "help", &["?"], "List the keys"),
        plain(Action::Quit, "quit", &["q", "ctrl-c"], "Quit"),
    ]),
    ("Mark, and hand over", &[
        plain(Action::Mark, "mark", &["space"], "Mark a cluster, a pool or a group"),
        bind(Action::MarkAll, "mark-all", &["*"], "mark all", "Mark all that match the filter"),
        plain(Action::MarkRange, "mark-range", &["V"], "Mark from the last mark to here"),
        plain(Action::MarkNone, "mark-none", &["~"], "Clear the marks"),
        plain(Action::Diff, "diff", &["d"], "Show the two marked side by side"),
        plain(Action::Snooze, "snooze", &["Z"], "In the Overview, snooze the finding, or wake it"),
        plain(Action::Show(View::Handover), "handover", &["W"], "Write the handover report"),
    ]),
    ("Look inside a cluster", &[
        plain(Action::Drill(View::Nodes), "nodes", &["v"], "The pool's or cluster's nodes, each with its VM"),
        bind(Action::Drill(View::Pods), "pods", &["w"], "Pods", "Its Pods"),
        plain(Action::Drill(View::Budgets), "budgets", &["B"], "The cluster's disruption budgets"),
        plain(Action::Kubelets, "kubelets", &["T"], "Ask its nodes for their true kubelet settings"),
        plain(Action::Connector, "connector", &["I"], "Compare with the Config Connector objects in this cluster"),
    ]),
    ("Take it elsewhere", &[
        bind(Action::External(External::CopyId), "copy-id", &["y"], "copy id", "Copy the id"),
        plain(Action::External(External::CopyCommand), "copy-command", &["Y"], "Copy the gcloud command that describes it"),
        bind(Action::External(External::CopyLines), "copy-lines", &["ctrl-y"], "copy lines", "In Drift, copy the Terraform or manifest lines for the live value"),
        plain(Action::External(External::Console), "console", &["b"], "Open it in the Cloud console"),
        plain(Action::External(External::Logs), "logs", &["L"], "Open its logs in the Cloud console"),
        plain(Action::External(External::K9s), "k9s", &["K"], "Run k9s on the cluster, node or Pod"),
        plain(Action::External(External::Shell), "shell", &["!"], "Run a shell whose kubectl is on the cluster"),
        plain(Action::Export, "export", &["E"], "Export the view"),
        plain(Action::ExportAs(Export::Markdown), "export-markdown", &[], "Export the view as a Markdown table, and copy it"),
        plain(Action::ExportAs(Export::Csv), "export-csv", &[], "Export the view as CSV"),
        plain(Action::ExportAs(Export::Json), "export-json", &[], "Export the view as JSON"),
    ]),
    ("Views", &[
        plain(Action::Show(View::Overview), "overview", &["1"], "The map of the fleet, findings, and what is in flight"),
        plain(Action::Show(View::Clusters), "clusters", &["2"], "Every cluster"),
        plain(Action::Show(View::Pools), "pools", &["3"], "Every node pool"),
        plain(Action::Show(View::Versions), "versions", &["4"], "Versions, support and maintenance"),
        plain(Action::Show(View::Settings), "settings", &["5"], "Sandbox and kubelet settings, as a matrix"),
        plain(Action::Show(View::Drift), "drift", &["6"], "Drift from declared state"),
        plain(Action::Show(View::Operations), "operations", &["7"], "Running and recent operations"),
        plain(Action::Show(View::Rollouts), "rollouts", &["8"], "Rollouts, replacements and drains, wave by wave"),
        plain(Action::Show(View::Pending), "pending", &["9"], "Pending Pods, and what stops each pool from taking them"),
        plain(Action::Show(View::Projects), "projects", &["P"], "Projects, with each one's age and error"),
        plain(Action::Show(View::History), "history", &["H"], "The journal of changes"),
        plain(Action::Show(View::Timeline), "timeline", &["0"], "What has happened in the fleet, and who did it"),
        plain(Action::Show(View::Calendar), "calendar", &["A"], "What GKE will do in the coming weeks"),
        plain(Action::Show(View::Costs), "costs", &["$"], "What each cluster and pool costs a month"),
        plain(Action::NextTab, "next-view", &["tab"], "The next view; in details, the summary or the document"),
        plain(Action::PreviousTab, "previous-view", &["shift-tab"], "The previous view"),
    ]),
    ("Move", &[
        plain(Action::Move(Motion::Down), "down", &["down", "j"], "Down"),
        plain(Action::Move(Motion::Up), "up", &["up", "k"], "Up"),
        plain(Action::Move(Motion::PageDown), "page-down", &["pgdn", "ctrl-f"], "A page down"),
        plain(Action::Move(Motion::PageUp), "page-up", &["pgup", "ctrl-b"], "A page up"),
        plain(Action::Move(Motion::Top), "top", &["g", "home"], "To the top"),
        plain(Action::Move(Motion::Bottom), "bottom", &["G", "end"], "To the bottom"),
        bind(Action::Right, "right", &["right", "l"], "more columns", "Right, in the map or in Settings"),
        plain(Action::Left, "left", &["left", "h"], "Left"),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Binding> {
    SECTIONS.iter().flat_map(|(_, bindings)| *bindings)
}

pub fn binding(action: Action) -> Option<&'static Binding> {
    all().find(|binding| binding.action == action)
}

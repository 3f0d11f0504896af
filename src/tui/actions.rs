//! This module defines the table of actions that drives the keys, the hint line, the help, the palette and the key reference.

use super::view::View;
use crate::change::NodeAction;

/// An `Action` is something that the user can do with a key or from the palette.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Show(View),
    NextTab,
    PreviousTab,
    Move(Motion),
    Left,
    Right,
    Open,
    /// Opens a view that is limited to the selected cluster, pool, node or Pod.
    DrillDown(View),
    ReadKubelets,
    FollowConnector,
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
    ApplyPlan,
    Nodes(NodeAction),
    RollOut,
    Pause,
    Mark,
    MarkAll,
    MarkRange,
    MarkNone,
    /// Opens the menu of changes for all the marked resources.
    ChangeMarked,
    Group,
    GroupByLabel,
    Fold,
    CycleMapLens,
    MapPools,
    Snooze,
    Diff,
    ToggleExpected,
    Refresh,
    Palette,
    Contexts,
    External(ExternalAction),
    Export,
    ExportAs(Export),
    /// Runs the command at this index in the config.
    Custom(usize),
    Help,
    Quit,
}

/// An `ExternalAction` passes the selection to the clipboard, the browser or another program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExternalAction {
    CopyId,
    CopyCommand,
    CopyLines,
    Console,
    Logs,
    K9s,
    Shell,
}

/// An `Export` is a file format that a view can be exported in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Export {
    Csv,
    Json,
    Markdown,
}

impl Action {
    /// Returns true if the config may take this action's default key without a clash, since a config may predate the action.
    pub fn has_overridable_key(self) -> bool {
        matches!(
            self,
            Self::DrillDown(_)
                | Self::Nodes(_)
                | Self::ReadKubelets
                | Self::FollowConnector
                | Self::Show(View::Pending | View::Timeline | View::Calendar | View::Costs | View::Handover)
                | Self::MarkAll
                | Self::MarkRange
                | Self::MarkNone
                | Self::ChangeMarked
                | Self::Group
                | Self::GroupByLabel
                | Self::Fold
                | Self::CycleMapLens
                | Self::MapPools
                | Self::Snooze
                | Self::External(ExternalAction::CopyLines)
        )
    }

    /// Returns true if the action depends on the rows on the screen.
    pub fn needs_rows(self) -> bool {
        use Action::*;
        !matches!(
            self,
            Show(_) | NextTab | PreviousTab | Back | Filter | ToggleExpected | Refresh | Help | Quit
        )
    }
}

/// A `Motion` moves a cursor or scrolls a list.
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
    /// Returns the new position of a cursor at `at`, in a list of `length` items of which `page` are visible.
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

/// A `Binding` gives an action its name, default keys and help text.
pub struct Binding {
    pub action: Action,
    /// The action's name in the config and in the palette.
    pub id: &'static str,
    /// The default keys, which the config can replace.
    pub keys: &'static [&'static str],
    /// The label on the hint line.
    pub label: &'static str,
    pub help: &'static str,
}

const fn bind(
    action: Action,
    id: &'static str,
    keys: &'static [&'static str],
    word: &'static str,
    help: &'static str,
) -> Binding {
    Binding { action, id, keys, label: word, help }
}

const fn bind_with_id_label(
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
        bind_with_id_label(Action::Resize, "resize", &["s"], "Resize the pool"),
        bind_with_id_label(Action::Upgrade, "upgrade", &["u"], "Upgrade the pool, or the cluster's control plane"),
        bind_with_id_label(Action::Autoscale, "autoscale", &["a"], "Edit the pool's autoscaling"),
        bind(Action::ClosePort, "close-port", &["p"], "close port", "Close the kubelet read-only port"),
        bind_with_id_label(Action::Nodes(NodeAction::Cordon), "cordon", &["i"], "Cordon the pool, or the node"),
        bind_with_id_label(Action::Nodes(NodeAction::Uncordon), "uncordon", &["U"], "Uncordon it"),
        bind_with_id_label(Action::Nodes(NodeAction::Drain), "drain", &["D"], "Drain it, within the disruption budgets"),
        bind(Action::Nodes(NodeAction::Remove), "remove-node", &["X"], "remove", "Drain a node, and delete its VM"),
        bind_with_id_label(Action::Fix, "fix", &["f"], "Fix the finding, or restore the drifted field"),
        bind_with_id_label(Action::Edit, "edit", &["e"], "Every other change; in Rollouts, resume, approve, skip or abort"),
        bind(Action::RollOut, "roll-out", &["R"], "roll out", "Roll a change out to the marked, or to all with this finding"),
        bind(Action::ChangeMarked, "change-marked", &["J"], "change marked", "Freeze, resize, restore or otherwise change all marked, as one job"),
        bind_with_id_label(Action::Undo, "undo", &["z"], "In the history, undo the change"),
        bind_with_id_label(Action::ApplyPlan, "apply", &[], "Apply a saved plan"),
    ]),
    ("Look", &[
        bind(Action::Palette, "palette", &[":"], "go to", "Find any action, cluster, pool, context or filter"),
        bind_with_id_label(Action::Open, "details", &["enter"], "Open details; from there a cluster's pools, a pool's nodes, and so on down"),
        bind(Action::DrillDown(View::Timeline), "its-timeline", &["t"], "timeline", "What has happened to the cluster or pool, and who did it"),
        bind_with_id_label(Action::Back, "back", &["esc"], "Back one step; else clear a result, the filter or the marks"),
        bind_with_id_label(Action::Filter, "filter", &["/"], "Filter as you type, and Tab completes; in details, search"),
        bind(Action::SaveFilter, "save-filter", &["F"], "save filter", "Save the filter under a name, for use as @name"),
        bind(Action::NextMatch, "next-match", &["n"], "next", "The next match"),
        bind(Action::PreviousMatch, "previous-match", &["N"], "previous", "The previous match"),
        bind_with_id_label(Action::Sort, "sort", &["o"], "Sort by the next column"),
        bind_with_id_label(Action::Reverse, "reverse", &["O"], "Reverse the order"),
        bind_with_id_label(Action::Group, "group", &["="], "Group by environment, project, region or cluster"),
        bind_with_id_label(Action::GroupByLabel, "group-by-label", &["#"], "Group by a label"),
        bind_with_id_label(Action::Fold, "fold", &["_"], "Fold or unfold every group"),
        bind(Action::CycleMapLens, "map-shows", &["m"], "map", "In the Overview, map health, version, load or drift"),
        bind(Action::MapPools, "map-pools", &["M"], "pools", "In the Overview, map clusters or only pools"),
        bind_with_id_label(Action::Columns, "columns", &["C"], "Choose the columns"),
        bind(Action::AddColumn, "add-column", &["+"], "add column", "In Settings, add any API path as a column"),
        bind(Action::DropColumn, "drop-column", &["-"], "drop column", "In Settings, drop the column added last"),
        bind_with_id_label(Action::Pause, "pause", &["S"], "In Rollouts, start no more steps"),
        bind_with_id_label(Action::ToggleExpected, "expected", &["x"], "In Drift, show or hide what is expected to differ"),
        bind_with_id_label(Action::Contexts, "context", &["c"], "Switch to another context"),
        bind_with_id_label(Action::Refresh, "refresh", &["ctrl-r"], "Read everything now"),
        bind_with_id_label(Action::Help, "help", &["?"], "List the keys"),
        bind_with_id_label(Action::Quit, "quit", &["q", "ctrl-c"], "Quit"),
    ]),
    ("Mark, and hand over", &[
        bind_with_id_label(Action::Mark, "mark", &["space"], "Mark a cluster, a pool or a group"),
        bind(Action::MarkAll, "mark-all", &["*"], "mark all", "Mark all that match the filter"),
        bind_with_id_label(Action::MarkRange, "mark-range", &["V"], "Mark from the last mark to here"),
        bind_with_id_label(Action::MarkNone, "mark-none", &["~"], "Clear the marks"),
        bind_with_id_label(Action::Diff, "diff", &["d"], "Show the two marked side by side"),
        bind_with_id_label(Action::Snooze, "snooze", &["Z"], "In the Overview, snooze the finding, or wake it"),
        bind_with_id_label(Action::Show(View::Handover), "handover", &["W"], "Write the handover report"),
    ]),
    ("Look inside a cluster", &[
        bind_with_id_label(Action::DrillDown(View::Nodes), "nodes", &["v"], "The pool's or cluster's nodes, each with its VM"),
        bind(Action::DrillDown(View::Pods), "pods", &["w"], "Pods", "Its Pods"),
        bind_with_id_label(Action::DrillDown(View::Budgets), "budgets", &["B"], "The cluster's disruption budgets"),
        bind_with_id_label(Action::ReadKubelets, "kubelets", &["T"], "Ask its nodes for their true kubelet settings"),
        bind_with_id_label(Action::FollowConnector, "connector", &["I"], "Compare with the Config Connector objects in this cluster"),
    ]),
    ("Take it elsewhere", &[
        bind(Action::External(ExternalAction::CopyId), "copy-id", &["y"], "copy id", "Copy the id"),
        bind_with_id_label(Action::External(ExternalAction::CopyCommand), "copy-command", &["Y"], "Copy the gcloud command that describes it"),
        bind(Action::External(ExternalAction::CopyLines), "copy-lines", &["ctrl-y"], "copy lines", "In Drift, copy the Terraform or manifest lines for the live value"),
        bind_with_id_label(Action::External(ExternalAction::Console), "console", &["b"], "Open it in the Cloud console"),
        bind_with_id_label(Action::External(ExternalAction::Logs), "logs", &["L"], "Open its logs in the Cloud console"),
        bind_with_id_label(Action::External(ExternalAction::K9s), "k9s", &["K"], "Run k9s on the cluster, node or Pod"),
        bind_with_id_label(Action::External(ExternalAction::Shell), "shell", &["!"], "Run a shell whose kubectl is on the cluster"),
        bind_with_id_label(Action::Export, "export", &["E"], "Export the view"),
        bind_with_id_label(Action::ExportAs(Export::Markdown), "export-markdown", &[], "Export the view as a Markdown table, and copy it"),
        bind_with_id_label(Action::ExportAs(Export::Csv), "export-csv", &[], "Export the view as CSV"),
        bind_with_id_label(Action::ExportAs(Export::Json), "export-json", &[], "Export the view as JSON"),
    ]),
    ("Views", &[
        bind_with_id_label(Action::Show(View::Overview), "overview", &["1"], "The map of the fleet, findings, and what is in flight"),
        bind_with_id_label(Action::Show(View::Clusters), "clusters", &["2"], "Every cluster"),
        bind_with_id_label(Action::Show(View::Pools), "pools", &["3"], "Every node pool"),
        bind_with_id_label(Action::Show(View::Versions), "versions", &["4"], "Versions, support and maintenance"),
        bind_with_id_label(Action::Show(View::Settings), "settings", &["5"], "Sandbox and kubelet settings, as a matrix"),
        bind_with_id_label(Action::Show(View::Drift), "drift", &["6"], "Drift from declared state"),
        bind_with_id_label(Action::Show(View::Operations), "operations", &["7"], "Running and recent operations"),
        bind_with_id_label(Action::Show(View::Rollouts), "rollouts", &["8"], "Rollouts, replacements and drains, wave by wave"),
        bind_with_id_label(Action::Show(View::Pending), "pending", &["9"], "Pending Pods, and what stops each pool from taking them"),
        bind_with_id_label(Action::Show(View::Projects), "projects", &["P"], "Projects, with each one's age and error"),
        bind_with_id_label(Action::Show(View::History), "history", &["H"], "The journal of changes"),
        bind_with_id_label(Action::Show(View::Timeline), "timeline", &["0"], "What has happened in the fleet, and who did it"),
        bind_with_id_label(Action::Show(View::Calendar), "calendar", &["A"], "What GKE will do in the coming weeks"),
        bind_with_id_label(Action::Show(View::Costs), "costs", &["$"], "What each cluster and pool costs a month"),
        bind_with_id_label(Action::NextTab, "next-view", &["tab"], "The next view; in details, the summary or the document"),
        bind_with_id_label(Action::PreviousTab, "previous-view", &["shift-tab"], "The previous view"),
    ]),
    ("Move", &[
        bind_with_id_label(Action::Move(Motion::Down), "down", &["down", "j"], "Down"),
        bind_with_id_label(Action::Move(Motion::Up), "up", &["up", "k"], "Up"),
        bind_with_id_label(Action::Move(Motion::PageDown), "page-down", &["pgdn", "ctrl-f"], "A page down"),
        bind_with_id_label(Action::Move(Motion::PageUp), "page-up", &["pgup", "ctrl-b"], "A page up"),
        bind_with_id_label(Action::Move(Motion::Top), "top", &["g", "home"], "To the top"),
        bind_with_id_label(Action::Move(Motion::Bottom), "bottom", &["G", "end"], "To the bottom"),
        bind(Action::Right, "right", &["right", "l"], "more columns", "Right, in the map or in Settings"),
        bind_with_id_label(Action::Left, "left", &["left", "h"], "Left"),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Binding> {
    SECTIONS.iter().flat_map(|(_, bindings)| *bindings)
}

pub fn binding(action: Action) -> Option<&'static Binding> {
    all().find(|binding| binding.action == action)
}

//! Turning neighbouring ops into the links of one chain.

use nd_core::backend::{Node, Work};
use nd_core::kernel::{Action, MapKernel};

/// The most ops in a chain, and so the most spills.
pub(super) const LONGEST: usize = 32;

/// The operand of a link.
#[derive(Clone, Copy)]
pub(super) enum Source {
    None,
    /// A node from outside the chain, and later its value.
    Input(usize),
    /// A node of the chain that is used outside it, and later its value.
    Output(usize),
    /// The spill of that op of the chain.
    Spill(usize),
    Kernel(&'static MapKernel),
}

/// A node's action with the running value as its first operand, and as its last. Only chains that `apply` take ops
/// that have no action of their own.
pub(super) fn actions(node: &Node, apply: bool) -> Option<(Action, Action)> {
    let Work::Map(kernel) = node.work else { return None };
    Action::of(kernel).filter(|&(action, _)| apply || action != Action::Apply)
}

/// The links that compute these nodes, in order.
pub(super) fn links(nodes: &[Node], chain: &[usize]) -> Vec<(Action, Source)> {
    let source = |node: usize| chain.iter().position(|&own| own == node).map_or(Source::Input(node), Source::Spill);
    let (mut links, mut running) = (Vec::new(), None);
    for (place, &at) in chain.iter().enumerate() {
        let (forward, reversed) = actions(&nodes[at], true).expect("it is part of a chain");
        let (first, last) = (nodes[at].arguments[0], nodes[at].arguments[nodes[at].arguments.len() - 1]);
        let is_reversed = running == Some(last) && first != last;
        if running != Some(first) && !is_reversed {
            links.push((Action::Load, source(first)));
        }
        links.push(match (&nodes[at].work, nodes[at].arguments.len()) {
            (Work::Map(kernel), _) if forward == Action::Apply => (forward, Source::Kernel(kernel)),
            (_, 1) => (forward, Source::None),
            _ if is_reversed => (reversed, source(first)),
            _ if first == last && forward == Action::Mul => (Action::Square, Source::None),
            _ => (forward, source(last)),
        });
        if (at + 1..nodes.len()).any(|user| nodes[user].arguments.contains(&at) && !chain.contains(&user)) {
            links.push((Action::Store, Source::Output(at)));
        }
        links.push((Action::Store, Source::Spill(place)));
        running = Some(at);
    }
    let is_read = |place: usize| {
        links
            .iter()
            .any(|&(action, source)| action != Action::Store && matches!(source, Source::Spill(own) if own == place))
    };
    links.iter().copied().filter(|&(_, source)| !matches!(source, Source::Spill(place) if !is_read(place))).collect()
}

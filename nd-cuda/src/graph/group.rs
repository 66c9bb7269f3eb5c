//! Many launches of one function as one, which reads each member's arguments from memory.

use std::collections::BTreeMap;

use nd_core::{ErrorKind, Result};

use super::{KernelNode, Node, Owned};

/// Fewer launches are not worth compiling another form of their function.
const FEWEST_MEMBERS: usize = 4;
/// The blocks along a grid's third axis.
const MOST_MEMBERS: usize = 65_535;

/// Merges independent chains of nodes where it can. One with temporaries counts on the size of its own grid.
pub(super) fn merge(chains: Vec<(Vec<Node>, bool)>, owned: &mut Owned) -> Result<Vec<Vec<Node>>> {
    let (mut merged, mut groups) = (Vec::new(), BTreeMap::<_, Vec<KernelNode>>::new());
    for (chain, has_temporaries) in chains {
        match <[Node; 1]>::try_from(chain) {
            Ok([Node::Kernel(kernel)]) if !has_temporaries && kernel.grid.1 == 1 => {
                groups.entry((kernel.function.handle, kernel.block, kernel.words.len())).or_default().push(kernel);
            }
            Ok(chain) => merged.push(chain.into()),
            Err(chain) => merged.push(chain),
        }
    }
    for members in groups.into_values() {
        // Without NVRTC they stay apart.
        let function =
            match (members.len() >= FEWEST_MEMBERS).then(|| owned.cuda().grouped_function(members[0].function)) {
                Some(Err(error)) if error.kind() == ErrorKind::Unsupported => None,
                function => function.transpose()?,
            };
        let Some(function) = function else {
            merged.extend(members.into_iter().map(|kernel| vec![Node::Kernel(kernel)]));
            continue;
        };
        for members in members.chunks(MOST_MEMBERS) {
            let table = members.iter().flat_map(|own| [own.grid.0 as u64].into_iter().chain(own.words.iter().copied()));
            let words = vec![owned.upload(&Vec::from_iter(table))?, 1 + members[0].words.len() as u64];
            let grid = (members.iter().map(|own| own.grid.0).fold(1, usize::max), 1, members.len());
            merged.push(vec![Node::Kernel(KernelNode { function, grid, block: members[0].block, words })]);
        }
    }
    Ok(merged)
}

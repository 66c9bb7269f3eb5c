//! The kernel of an expression with reductions, from the parts in `rows.cuh`.

use nd_core::DType;
use nd_core::backend::{Node, Step, Work, schedule};

use super::{INDEX_FAULT, MEMORY, reinterpreted, uses_memory};
use crate::BLOCK;
use crate::emit::{Emitter, emit, list};

/// How an operand moves along a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stride {
    /// Not at all.
    None,
    /// In any way.
    Any,
    /// By one element.
    Unit,
    /// By one element, from a start that is aligned to four.
    Packed,
}

/// What the code of a level depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LevelShape {
    /// How many loops it has.
    pub rank: usize,
    /// Its length, if that is so short that it is unrolled.
    pub len: Option<usize>,
    /// That of each operand.
    pub strides: Vec<Stride>,
}

/// Its arguments are `Uniforms`, each operand's start, the addresses of the partial states and of the tickets, and
/// the `Loops` of each level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowUnit {
    /// The expression.
    pub nodes: Vec<Node>,
    /// Those of its operands.
    pub dtypes: Vec<DType>,
    /// Its levels.
    pub levels: Vec<LevelShape>,
    /// The threads of a block that share an item, which are a power of two.
    pub members: usize,
    /// Whether those are neighbours, and not those of neighbouring items.
    pub along: bool,
    /// How many elements of level 1 a thread has at a time, which is a multiple of four.
    pub per_thread: usize,
    /// Whether those are all that it has, so that they stay in registers from one pass to the next.
    pub keeps: bool,
    /// Whether level 1 has a multiple of four elements.
    pub has_whole_groups: bool,
    /// Whether several blocks may share an item. There is then only one pass.
    pub splits: bool,
}

struct Writer<'a> {
    unit: &'a RowUnit,
    code: Emitter,
    body: String,
}

impl RowUnit {
    fn is_packed(&self) -> bool {
        self.levels[1].strides.contains(&Stride::Packed)
    }

    pub(super) fn source(&self) -> String {
        let copies = self.per_thread << (2 * (self.levels.len() - 2));
        let mut writer =
            Writer { unit: self, code: Emitter::for_expression(&self.nodes, copies, 0), body: String::new() };
        for (at, node) in self.nodes.iter().enumerate() {
            if let Work::Reduce(kernel, _) = node.work {
                writer.code.raises = false;
                writer.code.fold(&kernel.trace(), &format!("_{at}"));
            }
        }
        writer.declare(0);
        if self.keeps {
            writer.declare(1);
        }
        writer.steps(&schedule(&self.nodes, self.keeps), 0);
        let Writer { mut code, body, .. } = writer;
        code.operands(&self.dtypes, 0);
        let levels: String =
            self.levels.iter().enumerate().map(|(at, level)| format!("Loops<{}> level{at};\n", level.rank)).collect();
        emit!(
            code,
            "struct Args {{\nUniforms uniforms;\ni64 start[{}];\nu64 partials, tickets;\n{levels}}};",
            self.dtypes.len()
        );
        emit!(
            code,
            "KERNEL {{\nconst Uniforms& uniforms = args.uniforms;\nconst u32 own = blockIdx.x * SLOTS + own_slot();"
        );
        // A thread without an item repeats the last, since it has to take part in merges.
        emit!(
            code,
            "const bool exists = own < args.level0.len;\nconst u32 item = exists ? own : args.level0.len - 1;\nu32 faults = 0;"
        );
        emit!(code, "{body}report(uniforms.flags, faults);\n}}");
        let constants = [
            ("BLOCK", BLOCK),
            ("OFFSETS", self.dtypes.len() + 1),
            ("MEMBERS", self.members),
            ("ALONG", self.along.into()),
            ("WHOLE_GROUPS", (self.has_whole_groups && self.is_packed()).into()),
            INDEX_FAULT,
        ];
        let headers = [
            include_str!("../../templates/loops.cuh"),
            include_str!("../../templates/words.cuh"),
            include_str!("../../templates/rows.cuh"),
            if uses_memory(&self.nodes) { MEMORY } else { "" },
        ];
        code.assemble(&constants, &headers, "")
    }
}

/// A node's value: that of the present element of its level.
fn value(nodes: &[Node], at: usize) -> String {
    if nodes[at].level == 0 { format!("v{at}") } else { format!("v{at}[e{}]", nodes[at].level) }
}

impl Writer<'_> {
    fn per_thread(&self, level: usize) -> usize {
        if level == 1 { self.unit.per_thread } else { 4 }
    }

    fn declare(&mut self, level: usize) {
        let extent = if level == 0 { String::new() } else { format!("[{}]", self.per_thread(level)) };
        for (at, node) in self.unit.nodes.iter().enumerate().filter(|(_, node)| node.level == level) {
            if !matches!(node.work, Work::Call(_) | Work::Store(_)) {
                emit!(self.body, "{} v{at}{extent};", node.dtype);
            }
        }
    }

    fn len(&self, level: usize) -> String {
        self.unit.levels[level].len.map_or_else(|| format!("args.level{level}.len"), |len| len.to_string())
    }

    /// The address of an operand's element at the present points of the levels before `level`, and at `at` in that.
    fn address(&self, operand: usize, level: usize) -> String {
        let term = |(depth, shape): (usize, &LevelShape)| {
            let (first, at) = match depth {
                0 => ("item".into(), "0".into()),
                _ => (
                    format!("w{depth}.first"),
                    if depth == level { "at".into() } else { format!("w{depth}.at(e{depth})") },
                ),
            };
            match shape.strides[operand] {
                Stride::None => String::new(),
                Stride::Any => format!(" + args.level{depth}.offset({operand}, {first}, {at})"),
                Stride::Unit | Stride::Packed => {
                    format!(" + {first} * {0}ll + {at} * {0}ll", self.unit.dtypes[operand].size())
                }
            }
        };
        format!("args.start[{operand}]{}", self.unit.levels[..=level].iter().enumerate().map(term).collect::<String>())
    }

    /// The template arguments and the address function with which a walk moves an operand.
    fn access(&self, operand: usize, level: usize) -> (String, String) {
        let in_packs = self.unit.levels[level].strides[operand] == Stride::Packed;
        (format!("Operand{operand}, {in_packs}"), format!("[&](int at) {{ return {}; }}", self.address(operand, level)))
    }

    fn stored(&self, node: &Node) -> String {
        reinterpreted(value(&self.unit.nodes, node.arguments[0]), self.unit.nodes[node.arguments[0]].dtype, node.dtype)
    }

    /// One element's steps. The loop of a pass does the loads and stores of its level.
    fn steps(&mut self, steps: &[Step], level: usize) {
        let nodes = &self.unit.nodes;
        for step in steps {
            match *step {
                Step::Pass { ref steps, ref folds } => self.pass(steps, folds, level + 1),
                Step::Node(at) => match nodes[at].work {
                    Work::Load(_) | Work::Store(_) if level > 0 => {}
                    Work::Load(operand) => {
                        emit!(self.body, "v{at} = load<Operand{operand}>({});", self.address(operand, 0))
                    }
                    Work::Store(operand) => {
                        emit!(
                            self.body,
                            "if (exists && own_member() == 0) store<Operand{operand}>({}, {});",
                            self.address(operand, 0),
                            self.stored(&nodes[at])
                        );
                    }
                    _ => self.body += &self.code.statement(nodes, at, |at| value(nodes, at)),
                },
            }
        }
    }

    fn pass(&mut self, steps: &[Step], folds: &[usize], level: usize) {
        let RowUnit { nodes, members, keeps, splits, levels, .. } = self.unit;
        let (is_first, len, per_thread) = (level == 1, self.len(level), self.per_thread(level));
        let own =
            || steps.iter().filter_map(|step| if let Step::Node(at) = *step { Some((at, &nodes[at])) } else { None });
        let fields: String = folds.iter().map(|at| format!("State_{at} s{at}; ")).collect();
        let identity = format!("States{level}{{{}}}", list(folds.iter().map(|at| format!("identity_{at}()"))));
        emit!(self.body, "{{\nstruct States{level} {{ {fields}}} states{level} = {identity};");
        let (sharers, is_packed) = if is_first { (*members, self.unit.is_packed()) } else { (1, true) };
        emit!(self.body, "Walk<{sharers}, {per_thread}, {is_packed}> w{level};");
        let (start, blocks) =
            if is_first && *splits { ("(i64)blockIdx.y * w1.CHUNK", "(i64)gridDim.y * ") } else { ("0", "") };
        let head =
            format!("for (w{level}.first = {start}; w{level}.first < {len}; w{level}.first += {blocks}w{level}.CHUNK)");
        match levels[level].len {
            _ if is_first && *keeps => emit!(self.body, "w1.first = 0;\n{{"),
            Some(_) => emit!(self.body, "UNROLLED {head} {{"),
            None => emit!(self.body, "ROLLED {head} {{"),
        }
        emit!(self.body, "w{level}.room = min({len} - w{level}.first, (i64)w{level}.CHUNK);");
        if !(is_first && *keeps) {
            self.declare(level);
        }
        for (at, node) in own() {
            if let Work::Load(operand) = node.work {
                let (kind, address) = self.access(operand, level);
                emit!(self.body, "w{level}.fetch<{kind}>(v{at}, {address});");
            }
        }
        emit!(
            self.body,
            "UNROLLED for (int g{level} = 0; g{level} < {per_thread}; g{level} += 4) if (w{level}.has(g{level})) {{"
        );
        emit!(self.body, "UNROLLED for (int e{level} = g{level}; e{level} < g{level} + 4; e{level}++) {{");
        self.steps(steps, level);
        emit!(self.body, "}}");
        folds.iter().for_each(|&fold| self.fold(fold, level));
        for (_, node) in own() {
            if let Work::Store(operand) = node.work {
                let (kind, address) = self.access(operand, level);
                emit!(
                    self.body,
                    "if (exists) w1.put<{kind}>(g1, [&](int e1) {{ return {}; }}, {address});",
                    self.stored(node)
                );
            }
        }
        emit!(self.body, "}}\n}}");
        let merges: String = folds.iter().map(|at| format!("merge_{at}(a.s{at}, b.s{at}); ")).collect();
        let merge = format!("[](States1& a, const States1& b) {{ {merges}}}");
        if is_first && *splits {
            emit!(
                self.body,
                "report(uniforms.flags, faults);\nif (!merge_blocks(states1, {identity}, {merge}, args.partials, args.tickets)) return;"
            );
        } else if is_first && !folds.is_empty() {
            emit!(self.body, "merge_members(states1, {merge});");
        }
        for &at in folds {
            let Work::Reduce(kernel, parameter) = nodes[at].work else { unreachable!("a fold is a reduction") };
            let result =
                format!("finish_{at}(states{level}.s{at}, {len}, f64_t::value(uniforms.scalar[{parameter}])).v0");
            emit!(self.body, "{} = {};", value(nodes, at), reinterpreted(result, kernel.output(), nodes[at].dtype));
        }
        emit!(self.body, "}}");
    }

    fn fold(&mut self, at: usize, level: usize) {
        let (nodes, state) = (&self.unit.nodes, format!("states{level}.s{at}"));
        let Work::Reduce(kernel, _) = nodes[at].work else { unreachable!("a fold is a reduction") };
        let item = list(
            nodes[at]
                .arguments
                .iter()
                .zip(kernel.inputs().iter())
                .map(|(&at, taken)| reinterpreted(value(nodes, at), nodes[at].dtype, taken)),
        );
        let is_even = !kernel.is_positional() || self.unit.levels[level].rank == 1;
        emit!(self.body, "w{level}.fold<{is_even}>(g{level}, [&](int e{level}) {{ return In_{at}{{{item}}}; }},");
        emit!(self.body, "[&](int at) {{ return args.level{level}.offset(OFFSETS - 1, w{level}.first, at); }},");
        emit!(
            self.body,
            "[&](const In_{at} (&in)[4], i64 first, i64 stride) {{ step4_{at}({state}, in[0], in[1], in[2], in[3], first, stride); }},"
        );
        emit!(self.body, "[&](In_{at} in, i64 position) {{ step_{at}({state}, in, position); }});");
    }
}

//! What a template declares about replies that two right servers may give differently.

use crate::support::Reply;

/// With no rule, replies must be equal in wire type and in every byte, error texts included.
#[derive(Default)]
pub struct Rules {
    /// `verbatim`: the commands are never mutated.
    pub verbatim: bool,
    /// `scan`: the word CURSOR is followed from 0 to the end, and the pages are joined.
    pub scan: bool,
    /// `unordered` or `pairs`: the items, in groups of this size, come in any order.
    group: Option<usize>,
    /// `shape`: strings are random; their number and place are not.
    shape: bool,
    /// `kind`: only the wire type is shared, or the text of an error.
    kind: bool,
    /// `within N`: large integers, being times, may be this far apart.
    tolerance: u64,
    /// `blank NAME`: the value after this name differs.
    blank_fields: Vec<String>,
    /// `column N`: this item of every row differs.
    blank_column: Option<usize>,
}

/// Smaller integers are counts and codes, which are always exact.
const SMALLEST_TIME: i64 = 1000;

impl Rules {
    pub fn parse(text: &str) -> Self {
        let mut rules = Self::default();
        for rule in text.split(',') {
            match rule.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                ["verbatim"] => rules.verbatim = true,
                ["scan"] => rules.scan = true,
                ["unordered"] => rules.group = Some(1),
                ["pairs"] => rules.group = Some(2),
                ["shape"] => rules.shape = true,
                ["kind"] => rules.kind = true,
                ["within", tolerance] => rules.tolerance = tolerance.parse().unwrap(),
                ["blank", ref names @ ..] => rules.blank_fields.extend(names.iter().map(ToString::to_string)),
                ["column", column] => rules.blank_column = column.parse().ok(),
                _ => panic!("unknown rule {rule:?}"),
            }
        }
        rules
    }

    pub fn agree(&self, ours: &Reply, theirs: &Reply) -> bool {
        self.agree_at(0, ours, theirs)
    }

    fn agree_at(&self, depth: usize, ours: &Reply, theirs: &Reply) -> bool {
        if std::mem::discriminant(ours) != std::mem::discriminant(theirs) {
            return false;
        }
        match (ours, theirs) {
            (Reply::Error(_), _) => ours == theirs,
            _ if self.kind => true,
            (Reply::Bulk(_) | Reply::Double(_), _) if self.shape => true,
            (&Reply::Int(a), &Reply::Int(b)) if a.min(b) >= SMALLEST_TIME => a.abs_diff(b) <= self.tolerance,
            _ if ours.as_items().is_some() => {
                let (ours, theirs) = (self.comparable(depth, ours), self.comparable(depth, theirs));
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(a, b)| self.agree_at(depth + 1, a, b))
            }
            _ => ours == theirs,
        }
    }

    /// The items that must agree, in the order in which they must.
    fn comparable<'a>(&self, depth: usize, aggregate: &'a Reply) -> Vec<&'a Reply> {
        let items = aggregate.items();
        if let (0, Some(size)) = (depth, self.group) {
            let mut groups: Vec<_> = items.chunks(size).collect();
            groups.sort();
            // A scan may return an item twice.
            groups.dedup_by(|a, b| self.scan && a == b);
            return groups.into_iter().flatten().collect();
        }
        let names_blank =
            |name: &Reply| self.blank_fields.iter().any(|field| name.is(&field.as_str().into()));
        let is_blank = |index: usize| {
            (depth == 1 && self.blank_column == Some(index)) || (index > 0 && names_blank(&items[index - 1]))
        };
        (0..items.len()).filter(|&index| !is_blank(index)).map(|index| &items[index]).collect()
    }
}

#[test]
fn rules_excuse_only_what_they_name() {
    let agree = |rules, ours: Reply, theirs: Reply| Rules::parse(rules).agree(&ours, &theirs);
    assert!(!agree("", ["a", "b"].into(), ["b", "a"].into()));
    assert!(agree("unordered", ["a", "b"].into(), ["b", "a"].into()));
    assert!(!agree("pairs", ["a", "b"].into(), ["b", "a"].into()));
    assert!(agree("within 5", 2000.into(), 2005.into()));
    assert!(!agree("within 5", (-1).into(), (-2).into()));
    assert!(!agree("shape", ["a"].into(), ["b", "a"].into()));
    assert!(!agree("kind", Reply::Nil, Reply::NilArray));
    assert!(!agree("kind", Reply::Error("ERR a".into()), Reply::Error("ERR b".into())));
}

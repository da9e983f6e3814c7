//! What a command will want of the values of its keys, for prefetching. A wrong guess only costs time.

use smallvec::SmallVec;

use super::{Flags, Keyed};
use crate::value::{Aim, End};

/// No more of one command's members are prefetched.
const MOST_MEMBERS: usize = 32;

/// Each with its key's hash.
pub(crate) type Aims<'a> = SmallVec<[(u64, Aim<'a>); 64]>;

impl<'a> Keyed<'a> {
    #[inline]
    pub(crate) fn add_aims(&self, aims: &mut Aims<'a>) {
        let (flags, rest) = (self.spec.flags, self.args.get(2..).unwrap_or_default());
        let members = match rest {
            [first, ..] if flags.contains(Flags::AT_FIRST) => std::slice::from_ref(first),
            [.., last] if flags.contains(Flags::AT_LAST) => std::slice::from_ref(last),
            _ if flags.contains(Flags::AT_EACH) => &rest[..rest.len().min(MOST_MEMBERS)],
            _ => &[],
        };
        for &hash in self.hashes {
            let earlier = aims.len();
            members.iter().for_each(|member| aims.push((hash, Aim::Member(member))));
            for (flag, end) in [(Flags::AT_FRONT, End::Front), (Flags::AT_BACK, End::Back)] {
                if flags.contains(flag) {
                    // Pops of one key come in runs, and each takes the element after the last one's.
                    let depth = match aims.last() {
                        Some(&(other, Aim::End(same, depth))) if (other, same) == (hash, end) => depth + 1,
                        _ => 0,
                    };
                    aims.push((hash, Aim::End(end, depth)));
                }
            }
            if aims.len() == earlier {
                aims.push((hash, Aim::Unknown));
            }
        }
    }
}

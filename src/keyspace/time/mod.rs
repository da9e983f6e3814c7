//! What time it is, and when a key dies.

pub(super) mod clock;
pub(super) mod deadline;

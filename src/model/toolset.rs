//! The sets of tools that the operator turns on for agents.

/// In the order in which tools are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Toolset {
    Default,
    Queue,
    Inventory,
    Policy,
    Files,
    Snapshots,
    Shells,
    Tunnels,
    Monitoring,
    Projects,
    Runbooks,
    /// Never an agent's, whatever is turned on.
    Operator,
}

impl Toolset {
    /// As `--toolsets` takes it.
    pub fn beside_default(self) -> String {
        if self == Self::Default { self.name().into() } else { format!("default,{}", self.name()) }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Those that can be turned on.
    pub fn names() -> impl Iterator<Item = &'static str> {
        <Self as strum::VariantNames>::VARIANTS.iter().copied().filter(|name| *name != Self::Operator.name())
    }
}

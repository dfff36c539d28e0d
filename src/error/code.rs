//! What code may branch on in an error. The catalogues hold a sentence for each.

use strum::{EnumString, IntoStaticStr};

/// What callers see as `error.code`, in snake case. A released code stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    AmbiguousId,
    ApprovalExpired,
    AuditBroken,
    AuthFailed,
    AwaitingApproval,
    BadAlias,
    BadArchive,
    BadArgument,
    BadConfig,
    BadCwd,
    BadRecord,
    BadRunbook,
    BadSocks,
    BadWorkflow,
    Cancelled,
    CauseLost,
    CertificateExpired,
    ConfigMismatch,
    ConfirmationRequired,
    DaemonRunning,
    DaemonUnavailable,
    DataNotPrivate,
    DatabaseUnavailable,
    Denied,
    DependencyFailed,
    DiskFull,
    Exists,
    ExitStatus,
    FileError,
    Forbidden,
    Handshake,
    HashMismatch,
    HostKeyChanged,
    HostKeyRevoked,
    HostKeyUnknown,
    HttpStatus,
    IdempotencyConflict,
    ImportedFailure,
    IncompleteProject,
    Internal,
    KeyFormat,
    KeyUnreadable,
    KnownHosts,
    ListenRefused,
    MaskedContent,
    MissingArgument,
    MultipleMatches,
    NoMatch,
    NoShell,
    NoTerminal,
    NotAFile,
    NotAFolder,
    NotAwaitingApproval,
    NotFound,
    NotMember,
    NotNeeded,
    NotRetryable,
    NoticeFailed,
    OldstringNotFound,
    OnAnotherNode,
    OutcomeUnknown,
    OutputMissing,
    Partial,
    PassphraseNeeded,
    PassphraseWrong,
    PermissionDenied,
    ProgramFailed,
    ProgramMissing,
    ProgramStopped,
    RevertFailed,
    Reverted,
    RolloutHalted,
    RoomClosed,
    SecretUnavailable,
    SessionBusy,
    SessionRefused,
    SftpEnded,
    SftpOnly,
    SftpProtocol,
    SftpUnavailable,
    Signal,
    SnapshotDamaged,
    SourceChanged,
    SshConfig,
    Storage,
    StoreDamaged,
    StoreRetired,
    StoreTooNew,
    SudoNeedsTty,
    SudoPasswordNeeded,
    SudoPasswordWrong,
    SudoRefused,
    Timeout,
    TooFast,
    TooLarge,
    TooManyWaits,
    ToolsetOff,
    Unauthorized,
    UndoFailed,
    UnknownAlias,
    UnknownArgument,
    UnknownClient,
    UnknownGroup,
    UnknownId,
    UnknownJournal,
    UnknownLanguage,
    UnknownName,
    UnknownResource,
    UnknownRoom,
    UnknownRunbook,
    UnknownSchedule,
    UnknownSecret,
    UnknownSession,
    UnknownSnapshot,
    UnknownTool,
    UnknownToolset,
    Unreachable,
    UnreadableOutput,
    UnsafeName,
    Usage,
    ValidationFailed,
    VerifyFailed,
}

/// One sentence of a code, for the few that Convoi treats apart from the others.
#[derive(Clone, Copy, IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub enum Case {
    #[strum(serialize = "error-sftp_unavailable")]
    SftpRefused,
    #[strum(serialize = "error-sftp_unavailable-ended")]
    SftpMissing,
    #[strum(serialize = "error-unreachable-lost")]
    ConnectionLost,
    #[strum(serialize = "error-unreachable-reset")]
    ConnectionReset,
    #[strum(serialize = "error-unreachable-name")]
    UnknownHostName,
    #[strum(serialize = "error-no_shell-silent")]
    SilentShell,
    #[strum(serialize = "error-outcome_unknown-reboot")]
    ServerRebooted,
    #[strum(serialize = "error-denied-unapproved")]
    NeedsApproval,
    #[strum(serialize = "error-denied-readonly")]
    ReadOnlyServer,
    #[strum(serialize = "error-hash_mismatch-meanwhile")]
    ChangedMeanwhile,
    #[strum(serialize = "error-disk_full-data")]
    DataDiskFull,
    #[strum(serialize = "error-storage-audit")]
    AuditNotWritten,
    #[strum(serialize = "error-database_unavailable-unconfirmed")]
    CommitUnconfirmed,
    #[strum(serialize = "error-store_damaged-went_back")]
    DatabaseWentBack,
}

impl Code {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::VariantNames;

    use super::*;
    use crate::i18n::Language;

    #[test]
    fn the_codes_and_cases_are_those_of_the_catalogue() {
        let keys = Language::En.sentences("error-").map(|(key, _)| key);
        let codes: BTreeSet<_> = keys.filter_map(|key| key.split('-').next()).collect();
        assert_eq!(codes, Code::VARIANTS.iter().copied().collect());
        for key in Case::VARIANTS {
            assert!(Language::En.knows(key), "{key}");
        }
    }
}

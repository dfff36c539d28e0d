//! Who may use a folder or a pipe.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_permissions::constants::SeObjectType::{SE_FILE_OBJECT, SE_KERNEL_OBJECT};
use windows_permissions::constants::{AceType, SecurityInformation};
use windows_permissions::utilities::current_process_sid;
use windows_permissions::wrappers::{GetNamedSecurityInfo, GetSecurityInfo, SetNamedSecurityInfo};
use windows_permissions::{LocalBox, SecurityDescriptor, Sid};

/// They can take any file, as root can.
const SYSTEM_AND_ADMINISTRATORS: [&str; 2] = ["S-1-5-18", "S-1-5-32-544"];

/// The account's SID.
pub fn user_id() -> String {
    current_process_sid().map(|sid| sid.to_string()).unwrap_or_default()
}

fn is_trusted(account: &Sid) -> bool {
    let account = account.to_string();
    account == user_id() || SYSTEM_AND_ADMINISTRATORS.contains(&account.as_str())
}

pub fn for_this_account_alone() -> io::Result<LocalBox<SecurityDescriptor>> {
    format!("O:{0}D:P(A;;GA;;;{0})", user_id()).parse()
}

pub fn is_own_pipe(pipe: &impl AsRawHandle) -> io::Result<bool> {
    let access = GetSecurityInfo(pipe, SE_KERNEL_OBJECT, SecurityInformation::Owner)?;
    Ok(access.owner().is_some_and(|owner| owner.to_string() == user_id()))
}

/// What the folder holds, now or later, inherits this.
pub fn close_folder_to_others(path: &Path) -> io::Result<()> {
    let rules = format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)", user_id());
    let access: LocalBox<SecurityDescriptor> = rules.parse()?;
    let parts = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
    SetNamedSecurityInfo(path, SE_FILE_OBJECT, parts, None, None, access.dacl(), None)
}

pub fn is_open_to_others(path: &Path) -> io::Result<bool> {
    let access = GetNamedSecurityInfo(path, SE_FILE_OBJECT, SecurityInformation::Dacl)?;
    let Some(list) = access.dacl() else { return Ok(true) };
    let rules = (0..list.len()).filter_map(|index| list.get_ace(index));
    let mut grants = rules.filter(|rule| rule.ace_type() == AceType::ACCESS_ALLOWED_ACE_TYPE);
    Ok(grants.any(|grant| !grant.sid().is_some_and(is_trusted)))
}

/// What an administrator creates belongs to that group.
pub fn is_owned_by_this_account(path: &Path) -> io::Result<bool> {
    Ok(GetNamedSecurityInfo(path, SE_FILE_OBJECT, SecurityInformation::Owner)?.owner().is_some_and(is_trusted))
}

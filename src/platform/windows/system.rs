//! The system calls that neither the standard library nor a crate of ours wraps. It has all of Convoi's unsafe code.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use windows_permissions::utilities::buf_from_os;
use windows_permissions::{LocalBox, SecurityDescriptor};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::MoveFileExW;
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_SPARSE;
use windows_sys::Win32::System::Pipes::{GetNamedPipeClientProcessId, PeekNamedPipe};

fn checked(outcome: i32) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn create_pipe(
    options: &ServerOptions,
    name: &Path,
    access: &LocalBox<SecurityDescriptor>,
) -> io::Result<NamedPipeServer> {
    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: access.as_ptr().cast(),
        bInheritHandle: 0,
    };
    // SAFETY: the attributes and their descriptor outlive the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

pub fn client_process(pipe: &NamedPipeServer) -> io::Result<u32> {
    let mut id = 0;
    // SAFETY: the handle is open, and `id` outlives the call.
    checked(unsafe { GetNamedPipeClientProcessId(pipe.as_raw_handle(), &raw mut id) }).map(|()| id)
}

/// Whether a pipe holds bytes, or still has a writer.
pub fn may_yield_bytes(pipe: &impl AsRawHandle) -> bool {
    // SAFETY: the handle is open, and every pointer is optional.
    unsafe { PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), null_mut(), null_mut()) != 0 }
}

pub fn keep_from_children(handle: &impl AsRawHandle) -> io::Result<()> {
    // SAFETY: it takes no pointer, and refuses a handle that is not open.
    checked(unsafe { SetHandleInformation(handle.as_raw_handle(), HANDLE_FLAG_INHERIT, 0) })
}

pub fn make_sparse(file: &File) -> io::Result<()> {
    let (handle, mut returned) = (file.as_raw_handle(), 0);
    // SAFETY: the handle is open and synchronous, and this request takes no buffer.
    checked(unsafe {
        DeviceIoControl(handle, FSCTL_SET_SPARSE, null(), 0, null_mut(), 0, &raw mut returned, null_mut())
    })
}

pub fn rename_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (buf_from_os(from), buf_from_os(to));
    // SAFETY: both names end with a zero, and outlive the call.
    checked(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), 0) })
}

// Stands in for Windows' ssh-agent under Wine: serves its named pipe, one client at a time. Each request goes to
// stdout and its answer comes from stdin, which the test joins to a real agent.

#include <windows.h>

static BOOL read_all(HANDLE from, BYTE *bytes, DWORD length) {
    for (DWORD got = 0; length > 0; bytes += got, length -= got) {
        if (!ReadFile(from, bytes, length, &got, NULL) || got == 0) return FALSE;
    }
    return TRUE;
}

// A message is its length in four bytes, and then that many.
static BOOL pass_message(HANDLE from, HANDLE to) {
    static BYTE message[1 << 16];
    if (!read_all(from, message, 4) || message[0] != 0 || message[1] != 0) return FALSE;
    DWORD length = message[2] << 8 | message[3], written;
    return length <= sizeof message - 4 && read_all(from, message + 4, length) && WriteFile(to, message, length + 4, &written, NULL);
}

int main(void) {
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE), output = GetStdHandle(STD_OUTPUT_HANDLE);
    HANDLE pipe = CreateNamedPipeA("\\\\.\\pipe\\openssh-ssh-agent", PIPE_ACCESS_DUPLEX, PIPE_TYPE_BYTE, 1, 4096, 4096, 0, NULL);
    DWORD written;
    if (pipe == INVALID_HANDLE_VALUE || !WriteFile(GetStdHandle(STD_ERROR_HANDLE), "ready\n", 6, &written, NULL)) return 1;
    while (ConnectNamedPipe(pipe, NULL) || GetLastError() == ERROR_PIPE_CONNECTED) {
        while (pass_message(pipe, output) && pass_message(input, pipe)) {
        }
        DisconnectNamedPipe(pipe);
    }
    return 1;
}

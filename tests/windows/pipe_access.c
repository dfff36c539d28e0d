// Prints the owner and the access rules of the named pipe that it is given, in SDDL.

#include <windows.h>

#include <aclapi.h>
#include <sddl.h>
#include <stdio.h>

int main(int count, char **words) {
    if (count != 2) return 2;
    SECURITY_INFORMATION parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    HANDLE pipe = CreateFileA(words[1], GENERIC_READ, 0, NULL, OPEN_EXISTING, 0, NULL);
    PSECURITY_DESCRIPTOR access;
    char *text;
    if (GetSecurityInfo(pipe, SE_KERNEL_OBJECT, parts, NULL, NULL, NULL, NULL, &access) != ERROR_SUCCESS) return 1;
    if (!ConvertSecurityDescriptorToStringSecurityDescriptorA(access, SDDL_REVISION_1, parts, &text, NULL)) return 1;
    return puts(text) == EOF;
}

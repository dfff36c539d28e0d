// Stands in for `ssh.exe -G` under Wine: prints %USERPROFILE%\.ssh\answer, with Windows' line ends.

#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char path[1024];
    snprintf(path, sizeof path, "%s\\.ssh\\answer", getenv("USERPROFILE"));
    FILE *answer = fopen(path, "r");
    if (!answer) return 255;
    for (int byte; (byte = fgetc(answer)) != EOF;) putchar(byte);
    return fclose(answer);
}

# Stands in front of the control shell, where the server has perl, and starts plain commands with two processes.
# It keeps their folders as sh/run.sh does, so a shell can follow, cancel and collect them. A shell is started only
# for what a short command does not need. An order is a line with its kind, its text, and a line with a mark.
use strict;

my ($nonce, $root, $folder_id, $boot) = @ARGV;
my $END_OF_ORDER = "\n\036$nonce\n";
my $MOST_SENT_AT_ONCE = 262144;
my $TAIL_BYTES = 1048576;
my ($library, $shell, $shell_pid, $input, $current, $spare);
my ($unread, $launches) = ('', 0);

sub write_all {
    my ($handle, $bytes) = @_;
    my $offset = 0;
    while ($offset < length $bytes) {
        my $written = syswrite $handle, $bytes, length($bytes) - $offset, $offset;
        return 0 if !defined $written && $! != POSIX::EINTR();
        $offset += $written;
    }
    return 1;
}

sub mark { return "\036$nonce @_\n" }

sub create {
    my ($path) = @_;
    sysopen my $file, $path, Fcntl::O_WRONLY() | Fcntl::O_CREAT() | Fcntl::O_EXCL(), oct 600 or return;
    return $file;
}

sub create_with {
    my ($path, $bytes) = @_;
    my $file = create($path);
    return $file && write_all($file, $bytes) && close $file;
}

sub content {
    my ($path) = @_;
    open my $file, '<:raw', $path or return;
    local $/ = undef;
    return scalar <$file>;
}

# The handles that can be read, after a signal or $seconds at the latest.
sub readable {
    my ($seconds, @handles) = @_;
    my $bits = '';
    vec($bits, fileno $_, 1) = 1 for @handles;
    return if select($bits, undef, undef, $seconds) < 1;
    return grep { vec $bits, fileno $_, 1 } @handles;
}

sub seconds { return (POSIX::times())[0] / POSIX::sysconf(POSIX::_SC_CLK_TCK()) }

sub start_shell {
    pipe my $reader, my $writer or return;
    my $pid = fork;
    return if !defined $pid;
    return ($pid, $writer) if $pid;
    POSIX::dup2(fileno $reader, 0);
    exec 'sh' or POSIX::_exit(127);
}

sub become_command {
    my ($job, $out, $err) = @_;
    POSIX::setsid();
    POSIX::dup2(fileno $out, 1);
    POSIX::dup2(fileno $err, 2);
    POSIX::dup2(fileno $job->{input}, 0) if $job->{input};
    if (length(my $cwd = $job->{cwd})) {
        $cwd =~ s{^~(?=/|\z)}{$ENV{HOME}}x;
        if (!chdir $cwd) {
            write_all($err, "cd: $cwd: $!\nconvoi:bad_cwd\n");
            POSIX::_exit(125);
        }
        $ENV{PWD} = $cwd;
    }
    for (@{ $job->{variables} }) {
        my ($name, $value) = split /=/x, $_, 2;
        $ENV{$name} = $value;
    }
    my @words = ($job->{shell}, split(' ', $job->{flags}), $job->{command});
    exec { $words[0] } @words or write_all($err, "$words[0]: $!\n");
    return POSIX::_exit(127);
}

# Copies what a stream holds to its file, up to the limit that both streams share. False at its end.
sub pump {
    my ($job, $name, $pipe) = @_;
    my $path = "$job->{dir}/$name";
    my $length = sysread $pipe, my $bytes, 65536;
    return 1 if !defined $length && $! == POSIX::EINTR();
    if (!$length) {
        if ($job->{excess}{$name} && create_with("$path.count", "$job->{excess}{$name}\n")) {
            create("$path.counted") if create_with("$path.tail", substr $job->{tail}{$name}, -$TAIL_BYTES);
        }
        create("$path.ended");
        return 0;
    }
    my $kept = substr $bytes, 0, $job->{room}, '';
    $job->{room} -= length $kept;
    $job->{bytes} += $length;
    if ($job->{files}{$name} && !write_all($job->{files}{$name}, $kept)) {
        unlink "$job->{dir}/whole";
        delete $job->{files}{$name};
    }
    if (length $bytes) {
        create("$path.overflow") if !$job->{excess}{$name};
        $job->{excess}{$name} += length $bytes;
        $job->{tail}{$name} .= $bytes;
        $job->{tail}{$name} = substr $job->{tail}{$name}, -$TAIL_BYTES if length $job->{tail}{$name} > 4 * $TAIL_BYTES;
    }
    return 1;
}

# After a timeout (3) or a cancel (4), has sh/stop.sh end the command's processes. It fails if it found none.
sub tend_stop {
    my ($job) = @_;
    $job->{asked} ||= 3 if $job->{deadline} && seconds() >= $job->{deadline};
    if ($job->{stopper}) {
        return if waitpid($job->{stopper}, POSIX::WNOHANG()) == 0;
        @{$job}{qw(stopper stopped next_stop)} = (0, $? == 0 ? $job->{asked} : 0, seconds() + 1);
    }
    elsif ($job->{asked} && !$job->{stopped} && !defined $job->{ending} && seconds() >= $job->{next_stop}) {
        ($job->{stopper}, my $orders) = start_shell();
        write_all($orders, "$library\n{ trap '' HUP INT QUIT; $job->{identity}; cv_stop '' \$\$ $job->{pid}; }\n") if $orders;
    }
    return;
}

sub write_status {
    my ($job) = @_;
    my ($code, $signal) = ($job->{ending} >> 8, $job->{ending} & 127);
    my ($name) = $signal ? qx(kill -l $signal; true) =~ /(\S+)/x : '-';
    $job->{status} = join ' ', $signal ? 128 + $signal : $code, $name || $signal, $job->{stopped} || 0;
    sysseek $job->{files}{status}, 0, 0;
    write_all($job->{files}{status}, $job->{status});
    return close $job->{fifos}{running};
}

# In a process of its own, with no tie to the connection. Returns once nothing holds the command's streams.
sub run {
    my ($job) = @_;
    create_with("$job->{dir}/pid", "$$\n");
    pipe my $out, my $out_end or return;
    pipe my $err, my $err_end or return;
    my $pid = $job->{pid} = fork;
    become_command($job, $out_end, $err_end) if defined $pid && !$pid;
    if (!defined $pid) {
        write_all($err_end, "fork: $!\n");
        $job->{ending} = 126 << 8;
    }
    close $_ for $out_end, $err_end;
    $job->{deadline} = $job->{timeout} && seconds() + $job->{timeout};
    my %open = (out => $out, err => $err);
    my $control = $job->{fifos}{control};
    # The streams end just before the command does, and its signal may come just before the wait begins.
    my $pause = 0.0001;
    while (%open || !$job->{status}) {
        $pause *= 2 if !%open && $pause < 0.25;
        for my $handle (readable(%open ? 0.25 : $pause, $control, values %open)) {
            if ($handle == $control) {
                sysread $control, my $orders, 4096;
                $job->{asked} ||= 4 if $orders =~ /cancel/x;
                delete @{ $job->{files} }{qw(out err)} if $orders =~ /leave/x;
                next;
            }
            my $name = $handle == $out ? 'out' : 'err';
            delete $open{$name} if !pump($job, $name, $handle);
            close $job->{fifos}{flowing} if !%open;
        }
        next if $job->{status};
        # While it is being stopped, its pid must not pass to another process.
        $job->{ending} = $? if !defined $job->{ending} && !$job->{stopper} && waitpid($pid, POSIX::WNOHANG()) == $pid;
        tend_stop($job);
        write_status($job) if defined $job->{ending} && !$job->{stopper};
    }
    return;
}

sub remove_folder {
    my ($dir) = @_;
    unlink map { "$dir/$_" } qw(running flowing control status whole pid in out err out.ended err.ended);
    return rmdir $dir;
}

sub remove {
    my ($job) = @_;
    remove_folder($job->{dir});
    return unlink "$root/$job->{name}";
}

# Making files costs more than all else, so the next command gets the folder, without anything of this one's.
sub recycle {
    my ($job) = @_;
    my $dir = $job->{dir};
    return remove($job) if $spare || !rename $dir, "$dir-spare";
    $spare = "$dir-spare";
    unlink "$root/$job->{name}", map { "$spare/$_" } qw(pid in out.ended err.ended), grep { -s "$spare/$_" } qw(out err);
    return;
}

sub make_folder {
    my ($dir) = @_;
    my $is_recycled = $spare && rename $spare, $dir;
    undef $spare;
    return 1 if $is_recycled;
    mkdir "$root/folders", oct 700;
    return mkdir($dir, oct 700) && !grep { !POSIX::mkfifo("$dir/$_", oct 600) } qw(running flowing control);
}

# As cv_claim and cv_start do. Whatever is unusual is left to them.
sub claim {
    my ($job) = @_;
    my $token = "$nonce-p" . ++$launches;
    my $dir = $job->{dir} = "$root/folders/at.$token";
    return 0 if content("$root/id") ne "$folder_id\n";
    my $claim = create("$root/$job->{name}") or return 0;
    my $is_ready = !-e "$root/spent/$job->{name}" && make_folder($dir);
    $is_ready &&= sysopen $job->{files}{$_}, "$dir/$_", Fcntl::O_WRONLY() | Fcntl::O_CREAT(), oct 600 for qw(out err status whole);
    $is_ready &&= sysopen $job->{fifos}{$_}, "$dir/$_", Fcntl::O_RDWR() for qw(running flowing control);
    $is_ready &&= create_with("$dir/in", $input) && open $job->{input}, '<', "$dir/in" if length $input;
    # The status takes its block now, since the command may fill the disk.
    return 1 if $is_ready && write_all($job->{files}{status}, ' ' x 40 . "\n") && write_all($claim, "$token\n");
    remove($job);
    return 0;
}

sub become_runner {
    my ($job, $report) = @_;
    # Handlers, which unlike ignoring do not pass to the command.
    local @SIG{qw(HUP INT QUIT PIPE CHLD)} = (sub { }) x 5;
    close $shell if $shell;
    sysopen my $null, '/dev/null', Fcntl::O_RDWR() or POSIX::_exit(1);
    POSIX::dup2(fileno $null, $_) for 0 .. 2;
    run($job);
    my $is_plain = !%{ $job->{excess} } && $job->{files}{out} && $job->{files}{err} && $job->{bytes} <= $MOST_SENT_AT_ONCE;
    write_all($report, $job->{status}) if $is_plain;
    return POSIX::_exit(0);
}

sub launch {
    my ($order) = @_;
    my %job = (excess => {});
    (@job{qw(name timeout room identity hand_over cwd shell flags command)}, @{ $job{variables} }) = split /\0/x, $order, -1;
    my $is_claimed = claim(\%job);
    ($input, $current) = ();
    my ($report, $report_end);
    my $pid = $is_claimed && pipe($report, $report_end) ? fork : undef;
    if (!defined $pid) {
        remove(\%job) if $is_claimed;
        return write_all(\*STDOUT, mark('declined'));
    }
    become_runner(\%job, $report_end) if !$pid;
    $current = { report => $report, map { $_ => $job{$_} } qw(name dir hand_over) };
    return write_all(\*STDOUT, mark('following'));
}

# From now on, the shell reports on the current command.
sub tell_shell {
    my ($text) = @_;
    if (!$shell) {
        ($shell_pid, $shell) = start_shell() or exit;
        $text = "$library\n{ cv_nonce=$nonce; cv_hello true >/dev/null; }\n" . hand_over() . $text;
    }
    return write_all($shell, hand_over() . $text);
}

sub hand_over {
    my $text = $current && $current->{report} ? $current->{hand_over} : '';
    undef $current;
    return $text;
}

# The runner has ended. It says the status of a command whose whole output can go at once.
sub report {
    sysread $current->{report}, my $status, 100;
    my ($out, $err) = map { scalar content("$current->{dir}/$_") } $status ? qw(out err) : ();
    return tell_shell('') if !defined $out || !defined $err;
    delete $current->{report};
    write_all(\*STDOUT, mark('exited', $status) . mark('drained inline') . mark('at 0') . $out . mark('sent whole'));
    return write_all(\*STDERR, mark('at 0') . $err . mark('sent whole'));
}

sub obey {
    my ($kind, $text) = @_;
    my $has_reported = $current && !$current->{report};
    return $library = $text if $kind eq 'library';
    return $input = $text if $kind eq 'input';
    return launch($text) if $kind eq 'launch';
    return if $kind eq 'follow' && $has_reported;
    return tell_shell($text) if $kind ne 'forget' || !$has_reported;
    recycle($current);
    undef $current;
    return;
}

sub reap {
    local ($!, $?) = (0, 0);
    while ((my $pid = waitpid -1, POSIX::WNOHANG()) > 0) {
        POSIX::_exit(1) if $pid == $shell_pid;
    }
    return;
}

# Only a module's compiled part is needed, and the rest would take five times as long as perl's own start.
sub load {
    my ($module) = @_;
    my ($path) = grep { -f } map { "$_/auto/$module/$module.so" } @INC;
    return require "$module.pm" if !$path || !defined &DynaLoader::boot_DynaLoader;    ## no critic (RequireBarewordIncludes)
    DynaLoader::boot_DynaLoader('DynaLoader') if !defined &DynaLoader::dl_load_file;
    my $start = DynaLoader::dl_find_symbol(DynaLoader::dl_load_file($path, 0), "boot_$module");
    return DynaLoader::dl_install_xsub("${module}::bootstrap", $start, $path)->($module);
}

load($_) for qw(Fcntl POSIX);
# So that a perl that lacks any of these fails before it has taken a command.
Fcntl::O_RDWR() + POSIX::EINTR() + POSIX::WNOHANG() + seconds() or die;
# Its own text would match many a `pkill -f`.
local $0 = 'convoi-runner';
delete $ENV{PERL_BADLANG};
local @SIG{qw(CHLD XFSZ)} = (\&reap, sub { });
binmode $_ for \*STDIN, \*STDOUT, \*STDERR;
write_all(\*STDOUT, mark('supervised') . mark('place', $folder_id, $boot));
ORDERS: while (1) {
    for my $handle (readable(undef, $current && $current->{report} || (), \*STDIN)) {
        if ($handle != \*STDIN) {
            report();
            next;
        }
        my $searched = length $unread;
        my $length = sysread STDIN, $unread, 262144, length $unread;
        last ORDERS if !$length && (defined $length || $! != POSIX::EINTR());
        while ((my $at = index $unread, $END_OF_ORDER, $searched - length $END_OF_ORDER) >= 0) {
            obey(split /\n/x, substr(substr($unread, 0, $at + length $END_OF_ORDER, ''), 0, $at), 2);
            $searched = 0;
        }
    }
}
remove_folder($spare) if $spare;

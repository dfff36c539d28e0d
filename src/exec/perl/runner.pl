# Runs one plain command, and keeps its folder as sh/run.sh does, so that a shell can follow, cancel and collect it.
# supervisor.pl comes after this text, in the same process.
use strict;

my ($session_pid, $nonce, $must_sweep, $library) = @ARGV;
my $root = "$ENV{HOME}/.convoi/jobs";
my $END_OF_ORDER = "\n\036$nonce\n";
my $TAIL_BYTES = 1048576;
# The control shell's input, once that has been started.
my $shell;
my $folders_made = 0;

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

sub drop_connection {
    undef $shell;
    sysopen my $null, '/dev/null', Fcntl::O_RDWR() or POSIX::_exit(1);
    POSIX::dup2(fileno $null, $_) for 0 .. 2;
    return;
}

# In the command's own process, which is made before the command is known.
sub become_command {
    my ($dir, $orders, $out, $err) = @_;
    drop_connection();
    POSIX::setsid();
    POSIX::dup2(fileno $out, 1);
    POSIX::dup2(fileno $err, 2);
    my $order = '';
    while (substr($order, -length $END_OF_ORDER) ne $END_OF_ORDER) {
        sysread $orders, $order, 65536, length $order or POSIX::_exit(126);
    }
    my ($has_input, $cwd, $program, $flags, $command, @variables) = split /\0/x, substr($order, 0, -length $END_OF_ORDER), -1;
    if ($has_input) {
        sysopen my $input, "$dir/in", Fcntl::O_RDONLY() or fail_command(126, "stdin: $!");
        POSIX::dup2(fileno $input, 0);
    }
    if (length $cwd) {
        $cwd =~ s{^~(?=/|\z)}{$ENV{HOME}}x;
        chdir $cwd or fail_command(125, "cd: $cwd: $!\nconvoi:bad_cwd");
        $ENV{PWD} = $cwd;
    }
    for (@variables) {
        my ($name, $value) = split /=/x, $_, 2;
        $ENV{$name} = $value;
    }
    exec {$program} $program, split(' ', $flags), $command or fail_command(127, "$program: $!");
    return;
}

sub fail_command {
    my ($code, $cause) = @_;
    write_all(\*STDERR, "$cause\n");
    return POSIX::_exit($code);
}

sub remove_folder {
    my ($dir) = @_;
    unlink map { "$dir/$_" } qw(running flowing control status whole pid in out err out.ended err.ended);
    return rmdir $dir;
}

# Making files costs more than all else, so an earlier command's folder is used again, without anything of that one's.
sub make_folder {
    my ($dir, $earlier) = @_;
    if ($earlier && rename $earlier, $dir) {
        unlink map { "$dir/$_" } qw(pid in out.ended err.ended), grep { -s "$dir/$_" } qw(out err);
        return 1;
    }
    mkdir "$root/folders", oct 700;
    return mkdir($dir, oct 700) && !grep { !POSIX::mkfifo("$dir/$_", oct 600) } qw(running flowing control);
}

# A folder and a process that wait for a command.
sub prepare {
    my ($earlier) = @_;
    my $token = "$nonce-p" . ++$folders_made;
    my $dir = "$root/folders/at.$token";
    my %job = (token => $token, dir => $dir, excess => {}, pause => 0.0001);
    my ($orders, $out, $err);
    my $is_ready = make_folder($dir, $earlier) && pipe $orders, $job{orders};
    $is_ready &&= pipe($job{streams}{out}, $out) && pipe $job{streams}{err}, $err;
    $job{pid} = fork if $is_ready;
    if (defined $job{pid} && !$job{pid}) {
        %job = ();
        become_command($dir, $orders, $out, $err);
    }
    $is_ready = $job{pid};
    $is_ready &&= sysopen $job{files}{$_}, "$dir/$_", Fcntl::O_WRONLY() | Fcntl::O_CREAT(), oct 600 for qw(out err status whole);
    $is_ready &&= sysopen $job{fifos}{$_}, "$dir/$_", Fcntl::O_RDWR() for qw(running flowing control);
    # The status takes its block now, since the command may fill the disk.
    return \%job if $is_ready && write_all($job{files}{status}, ' ' x 40 . "\n");
    return discard(\%job);
}

# For what `prepare` made, when no command has started in it.
sub discard {
    my ($job) = @_;
    waitpid $job->{pid}, 0 if $job->{pid} && kill 'KILL', $job->{pid};
    remove_folder($job->{dir});
    return;
}

# As cv_claim and cv_start do. Whatever is unusual is left to them.
sub claim {
    my ($job, $folder_id, $input) = @_;
    return 0 if content("$root/id") ne "$folder_id\n";
    my $claim = create("$root/$job->{name}") or return 0;
    my $is_ready = !-e "$root/spent/$job->{name}" && -d $job->{dir};
    $is_ready &&= create_with("$job->{dir}/in", $input) if length $input;
    return 1 if $is_ready && write_all($claim, "$job->{token}\n");
    unlink "$root/$job->{name}";
    return 0;
}

sub start {
    my ($job, $order) = @_;
    write_all(delete $job->{orders}, $order . $END_OF_ORDER);
    create_with("$job->{dir}/pid", "$$\n");
    $job->{deadline} = $job->{timeout} && seconds() + $job->{timeout};
    return;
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
        # A further name for a file costs less than a new one.
        link "$job->{dir}/status", "$path.ended" or create("$path.ended");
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
        write_all($orders, "$library\n{ exec >/dev/null 2>&1; trap '' HUP INT QUIT; $job->{identity}; cv_stop '' \$\$ $job->{pid}; }\n") if $orders;
    }
    return;
}

sub write_status {
    my ($job) = @_;
    my ($code, $signal) = ($job->{ending} >> 8, $job->{ending} & 127);
    my ($name) = $signal ? qx(kill -l $signal 2>/dev/null; true) =~ /(\S+)/x : '-';
    $job->{status} = join ' ', $signal ? 128 + $signal : $code, $name || $signal, $job->{stopped} || 0;
    sysseek $job->{files}{status}, 0, 0;
    write_all($job->{files}{status}, $job->{status});
    return close $job->{fifos}{running};
}

sub handles {
    my ($job) = @_;
    return $job->{fifos}{control}, values %{ $job->{streams} };
}

# How long to wait for its handles. The streams end just before the command does, and its signal may come just before the wait.
sub longest_wait {
    my ($job) = @_;
    return 0.25 if %{ $job->{streams} } || $job->{pause} > 0.125;
    return $job->{pause} *= 2;
}

# False once the command has ended and nothing holds its streams.
sub tend {
    my ($job, @readable) = @_;
    my $streams = $job->{streams};
    for my $handle (@readable) {
        if ($handle == $job->{fifos}{control}) {
            sysread $handle, my $orders, 4096;
            $job->{asked} ||= 4 if $orders =~ /cancel/x;
            delete @{ $job->{files} }{qw(out err)} if $orders =~ /leave/x;
        }
        for my $name (grep { $streams->{$_} == $handle } keys %{$streams}) {
            delete $streams->{$name} if !pump($job, $name, $handle);
            close $job->{fifos}{flowing} if !%{$streams};
        }
    }
    if (!$job->{status}) {
        # While it is being stopped, its pid must not pass to another process.
        $job->{ending} = $? if !defined $job->{ending} && !$job->{stopper} && waitpid($job->{pid}, POSIX::WNOHANG()) == $job->{pid};
        tend_stop($job);
        write_status($job) if defined $job->{ending} && !$job->{stopper};
    }
    return !$job->{status} || scalar %{$streams};
}

sub tend_to_end {
    my ($job) = @_;
    1 while tend($job, readable(longest_wait($job), handles($job)));
    return;
}

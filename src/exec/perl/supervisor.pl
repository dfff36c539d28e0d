# Stands in front of the control shell, where the server has perl, and runs plain commands itself, one at a time.
# A shell is started only for what a short command does not need. An order is a line with its kind, its text, and a mark.
use strict;

my $MOST_SENT_AT_ONCE = 262144;
my ($shell_pid, $input);
# The job that waits for a command, the one that runs, and the one whose result has been sent from here.
my ($prepared, $running, $reported);
my ($unread, $launches) = ('', 0);

sub mark { return "\036$nonce @_\n" }

sub open_shell {
    my ($greeting) = @_;
    ($shell_pid, $shell) = start_shell() or leave();
    return write_all($shell, "$library\n{ cv_nonce=$nonce; cv_hello $greeting; }\n");
}

# From now on, the shell reports on this job.
sub hand_over {
    my ($job) = @_;
    open_shell('true >/dev/null') if !$shell;
    return $job && write_all($shell, delete $job->{hand_over});
}

sub names_in {
    my ($dir) = @_;
    opendir my $listing, $dir or return;
    return grep { !/^[.]/x } readdir $listing;
}

# As cv_hello does. Whatever is unusual is left to it.
sub greet {
    my ($folder_id, $boot) = map { (content($_) || '') =~ /\A(\S+)\n\z/x } "$root/id", '/proc/sys/kernel/random/boot_id';
    my $has_leftovers = $must_sweep && (grep({ /[.]/x } names_in($root)) || map { names_in("$root/$_") } qw(spent folders));
    return open_shell($must_sweep ? 'cv_list' : 'true') if !$boot || $has_leftovers;
    my ($bash) = grep { -f && -x _ } map { "$_/bash" } split /:/x, $ENV{PATH};
    return write_all(\*STDOUT, mark('shell', $bash || 'sh') . mark('place', $folder_id, $boot));
}

# The command goes on without the connection, and sshd may free the session.
sub leave {
    drop_connection();
    discard($prepared) if $prepared;
    kill 'KILL', $session_pid if getppid == $session_pid && $running;
    tend_to_end($running) if $running;
    return POSIX::_exit(0);
}

# What a command has left in the background may hold its streams for ever, so a process apart goes on reading them.
sub let_go {
    return if !$running;
    my $pid = $running->{status} ? fork : undef;
    leave() if !defined $pid;
    if (!$pid) {
        drop_connection();
        tend_to_end($running) if !fork;
        POSIX::_exit(0);
    }
    undef $running;
    return waitpid $pid, 0;
}

sub launch {
    my ($order) = @_;
    let_go();
    if ($prepared && waitpid $prepared->{pid}, POSIX::WNOHANG()) {
        remove_folder($prepared->{dir});
        undef $prepared;
    }
    my $job = $prepared || prepare();
    my $bytes = $input;
    ($prepared, $reported, $input) = ();
    return write_all(\*STDOUT, mark('declined')) if !$job;
    (my $folder_id, @{$job}{qw(name timeout room identity hand_over)}, my $command) = split /\0/x, $order, 7;
    if (!claim($job, $folder_id, $bytes)) {
        discard($job);
        return write_all(\*STDOUT, mark('declined'));
    }
    start($job, (length $bytes ? 'yes' : '') . "\0$command");
    ($running, $launches) = ($job, $launches + 1);
    return write_all(\*STDOUT, mark('following'));
}

# For a job that has ended. Its status goes from here if its whole output can go with it.
sub report {
    my ($job) = @_;
    return if !$job->{hand_over};
    my $is_plain = !%{ $job->{excess} } && $job->{files}{out} && $job->{files}{err} && $job->{bytes} <= $MOST_SENT_AT_ONCE;
    my ($out, $err) = map { scalar content("$job->{dir}/$_") } $is_plain ? qw(out err) : ();
    return hand_over($job) if !defined $out || !defined $err;
    $reported = { name => $job->{name}, dir => $job->{dir} };
    write_all(\*STDOUT, mark('exited', $job->{status}) . mark('drained inline') . mark('at 0') . $out . mark('sent whole'));
    return write_all(\*STDERR, mark('at 0') . $err . mark('sent whole'));
}

sub forget {
    my ($job) = @_;
    unlink "$root/$job->{name}";
    # Most connections of a rollout serve one command, and would prepare for nothing.
    return remove_folder($job->{dir}) if $launches == 1;
    return $prepared = prepare($job->{dir});
}

sub obey {
    my ($kind, $text) = @_;
    return $input = $text if $kind eq 'input';
    return launch($text) if $kind eq 'launch';
    return if $kind eq 'follow' && $reported;
    my $job = $reported;
    undef $reported;
    return forget($job) if $kind eq 'forget' && $job;
    hand_over($running);
    let_go() if $kind ne 'follow';
    return write_all($shell, $text);
}

sub take_orders {
    my $searched = length $unread;
    my $length = sysread STDIN, $unread, 262144, length $unread;
    leave() if !$length && (defined $length || $! != POSIX::EINTR());
    while ((my $at = index $unread, $END_OF_ORDER, $searched - length $END_OF_ORDER) >= 0) {
        obey(split /\n/x, substr(substr($unread, 0, $at + length $END_OF_ORDER, ''), 0, $at), 2);
        $searched = 0;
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
local $0 = 'convoi-runner';
delete $ENV{PERL_BADLANG};
# Handlers, which unlike ignoring do not pass to the command.
local @SIG{qw(HUP INT QUIT PIPE CHLD XFSZ)} = (sub { }) x 6;
binmode $_ for \*STDIN, \*STDOUT, \*STDERR;
greet();
while (!$shell || !waitpid $shell_pid, POSIX::WNOHANG()) {
    my @readable = $running ? readable(longest_wait($running), \*STDIN, handles($running)) : readable(undef, \*STDIN);
    if ($running && !tend($running, @readable)) {
        my $job = $running;
        undef $running;
        report($job);
    }
    take_orders() if grep { $_ == \*STDIN } @readable;
}
leave();

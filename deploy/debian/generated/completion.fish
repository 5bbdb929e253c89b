# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_shm_exporter_global_optspecs
    string join \n config= web.listen-address= log.level= log.format= h/help V/version
end

function __fish_shm_exporter_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_shm_exporter_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_shm_exporter_using_subcommand
    set -l cmd (__fish_shm_exporter_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -l web.listen-address -d 'Address to serve on, as host:port or :port, or "none" to push only [default: 127.0.0.1:19810]' -r
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -s V -l version -d 'Print version'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "list" -d 'Show each target with its state, and the cause and remedy of any problem'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "top" -d 'Show the targets and what is wrong with them, live'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "dump" -d 'Print the metrics or raw counters of saved counter files'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "fields" -d 'List the numbers in a process\'s heap that a [[field]] table can export'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "health" -d 'Ask a daemon on this host whether it is ready'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "check-config" -d 'Check a configuration file'
complete -c shm_exporter -n "__fish_shm_exporter_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l pid -d 'Explain this one process, whatever it runs' -r
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l web.listen-address -d 'The address that the daemon was given, if any' -r
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l json -d 'Print a JSON array'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -l scan -d 'Look at the processes itself, with its own rights and --config, even if a daemon runs'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand list" -s h -l help -d 'Print help'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l interval -d 'Time between two readings, from 1s to 1h' -r
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l web.listen-address -d 'The address that the daemon was given, if any' -r
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l once -d 'Print one reading and end, as it does when the output is no terminal'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -l scan -d 'Look at the processes itself, with its own rights and --config, even if a daemon runs'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand top" -s h -l help -d 'Print help'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand dump" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand dump" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand dump" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand dump" -l raw -d 'Print every counter of one region as name=value, as `jstat -snap` does. This shows the command line and JVM options, which may hold passwords and other secrets'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand dump" -l json -d 'With --raw: print a JSON array that adds each counter\'s type, unit and variability'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand dump" -s h -l help -d 'Print help'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand fields" -l pid -d 'The process to look into' -r
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand fields" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand fields" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand fields" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand fields" -s h -l help -d 'Print help'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand health" -l web.listen-address -d 'The address that the daemon was given, if any' -r
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand health" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand health" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand health" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand health" -s h -l help -d 'Print help'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand check-config" -l config -d 'TOML configuration file; none is needed' -r -F
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand check-config" -l log.level -d 'Least severe messages to log [default: info, or error for a command]' -r -f -a "trace\t''
debug\t''
info\t''
warn\t''
error\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand check-config" -l log.format -d 'Format of the log on standard error' -r -f -a "text\t''
json\t''"
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand check-config" -s h -l help -d 'Print help'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "list" -d 'Show each target with its state, and the cause and remedy of any problem'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "top" -d 'Show the targets and what is wrong with them, live'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "dump" -d 'Print the metrics or raw counters of saved counter files'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "fields" -d 'List the numbers in a process\'s heap that a [[field]] table can export'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "health" -d 'Ask a daemon on this host whether it is ready'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "check-config" -d 'Check a configuration file'
complete -c shm_exporter -n "__fish_shm_exporter_using_subcommand help; and not __fish_seen_subcommand_from list top dump fields health check-config help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'

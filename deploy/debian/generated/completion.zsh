#compdef shm_exporter

autoload -U is-at-least

_shm_exporter() {
    typeset -A opt_args
    typeset -a _arguments_options
    local ret=1

    if is-at-least 5.2; then
        _arguments_options=(-s -S -C)
    else
        _arguments_options=(-s -C)
    fi

    local context curcontext="$curcontext" state line
    _arguments "${_arguments_options[@]}" : \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--web.listen-address=[Address to serve on, as host\:port or \:port, or "none" to push only \[default\: 127.0.0.1\:19810\]]:ADDR:_default' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'-h[Print help (see more with '\''--help'\'')]' \
'--help[Print help (see more with '\''--help'\'')]' \
'-V[Print version]' \
'--version[Print version]' \
":: :_shm_exporter_commands" \
"*::: :->shm_exporter" \
&& ret=0
    case $state in
    (shm_exporter)
        words=($line[1] "${words[@]}")
        (( CURRENT += 1 ))
        curcontext="${curcontext%:*:*}:shm_exporter-command-$line[1]:"
        case $line[1] in
            (list)
_arguments "${_arguments_options[@]}" : \
'--pid=[Explain this one process, whatever it runs]:N:_default' \
'(--scan)--web.listen-address=[The address that the daemon was given, if any]:ADDR:_default' \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'--json[Print a JSON array]' \
'--scan[Look at the processes itself, with its own rights and --config, even if a daemon runs]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(top)
_arguments "${_arguments_options[@]}" : \
'--interval=[Time between two readings, from 1s to 1h]:TIME:_default' \
'(--scan)--web.listen-address=[The address that the daemon was given, if any]:ADDR:_default' \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'--once[Print one reading and end, as it does when the output is no terminal]' \
'--scan[Look at the processes itself, with its own rights and --config, even if a daemon runs]' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(dump)
_arguments "${_arguments_options[@]}" : \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'--raw[Print every counter of one region as name=value, as \`jstat -snap\` does. This shows the command line and JVM options, which may hold passwords and other secrets]' \
'--json[With --raw\: print a JSON array that adds each counter'\''s type, unit and variability]' \
'-h[Print help]' \
'--help[Print help]' \
'*::paths -- A region of any name, a directory of them, a multiprocess directory or a console log:_files' \
&& ret=0
;;
(fields)
_arguments "${_arguments_options[@]}" : \
'--pid=[The process to look into]:N:_default' \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'-h[Print help]' \
'--help[Print help]' \
'::pattern -- The start of the paths to list, or a glob such as '\''*.pool.*'\''. A longer start lists deeper paths:_default' \
&& ret=0
;;
(health)
_arguments "${_arguments_options[@]}" : \
'--web.listen-address=[The address that the daemon was given, if any]:ADDR:_default' \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'-h[Print help]' \
'--help[Print help]' \
&& ret=0
;;
(check-config)
_arguments "${_arguments_options[@]}" : \
'--config=[TOML configuration file; none is needed]:FILE:_files' \
'--log.level=[Least severe messages to log \[default\: info, or error for a command\]]:LEVEL:(trace debug info warn error)' \
'--log.format=[Format of the log on standard error]:FORMAT:(text json)' \
'-h[Print help]' \
'--help[Print help]' \
':file -- The file to check:_files' \
&& ret=0
;;
(help)
_arguments "${_arguments_options[@]}" : \
":: :_shm_exporter__subcmd__help_commands" \
"*::: :->help" \
&& ret=0

    case $state in
    (help)
        words=($line[1] "${words[@]}")
        (( CURRENT += 1 ))
        curcontext="${curcontext%:*:*}:shm_exporter-help-command-$line[1]:"
        case $line[1] in
            (list)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(top)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(dump)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(fields)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(health)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(check-config)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
(help)
_arguments "${_arguments_options[@]}" : \
&& ret=0
;;
        esac
    ;;
esac
;;
        esac
    ;;
esac
}

(( $+functions[_shm_exporter_commands] )) ||
_shm_exporter_commands() {
    local commands; commands=(
'list:Show each target with its state, and the cause and remedy of any problem' \
'top:Show the targets and what is wrong with them, live' \
'dump:Print the metrics or raw counters of saved counter files' \
'fields:List the numbers in a process'\''s heap that a \[\[field\]\] table can export' \
'health:Ask a daemon on this host whether it is ready' \
'check-config:Check a configuration file' \
'help:Print this message or the help of the given subcommand(s)' \
    )
    _describe -t commands 'shm_exporter commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__check-config_commands] )) ||
_shm_exporter__subcmd__check-config_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter check-config commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__dump_commands] )) ||
_shm_exporter__subcmd__dump_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter dump commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__fields_commands] )) ||
_shm_exporter__subcmd__fields_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter fields commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__health_commands] )) ||
_shm_exporter__subcmd__health_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter health commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help_commands] )) ||
_shm_exporter__subcmd__help_commands() {
    local commands; commands=(
'list:Show each target with its state, and the cause and remedy of any problem' \
'top:Show the targets and what is wrong with them, live' \
'dump:Print the metrics or raw counters of saved counter files' \
'fields:List the numbers in a process'\''s heap that a \[\[field\]\] table can export' \
'health:Ask a daemon on this host whether it is ready' \
'check-config:Check a configuration file' \
'help:Print this message or the help of the given subcommand(s)' \
    )
    _describe -t commands 'shm_exporter help commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__check-config_commands] )) ||
_shm_exporter__subcmd__help__subcmd__check-config_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help check-config commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__dump_commands] )) ||
_shm_exporter__subcmd__help__subcmd__dump_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help dump commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__fields_commands] )) ||
_shm_exporter__subcmd__help__subcmd__fields_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help fields commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__health_commands] )) ||
_shm_exporter__subcmd__help__subcmd__health_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help health commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__help_commands] )) ||
_shm_exporter__subcmd__help__subcmd__help_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help help commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__list_commands] )) ||
_shm_exporter__subcmd__help__subcmd__list_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help list commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__help__subcmd__top_commands] )) ||
_shm_exporter__subcmd__help__subcmd__top_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter help top commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__list_commands] )) ||
_shm_exporter__subcmd__list_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter list commands' commands "$@"
}
(( $+functions[_shm_exporter__subcmd__top_commands] )) ||
_shm_exporter__subcmd__top_commands() {
    local commands; commands=()
    _describe -t commands 'shm_exporter top commands' commands "$@"
}

if [ "$funcstack[1]" = "_shm_exporter" ]; then
    _shm_exporter "$@"
else
    compdef _shm_exporter shm_exporter
fi

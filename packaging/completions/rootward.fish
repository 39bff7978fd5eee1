# Completes rootward. Written by `rootward completion fish`.

function __rootward_needs_command
    set -l words (commandline -opc)
    not set -q words[2]; or test "$words[2..]" = help
end

function __rootward_in
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]
end

# __rootward_launched COMMAND [OPTION...]: prints the launched command as far as it is typed, or fails.
# Given the options that take a value, it needs no "--".
function __rootward_launched
    set -l words (commandline -opc)[3..]
    set -l current (commandline -ct)
    while set -q words[1]
        if test "$words[1]" = --
            string join -- ' ' (string escape -- $words[2..]) "$current"
            return 0
        else if contains -- "$words[1]" $argv[2..]
            set -q words[2]; or return 1
            set -e words[1]
        else if set -q argv[2]; and not string match -q -- '-*' "$words[1]"
            string join -- ' ' (string escape -- $words) "$current"
            return 0
        end
        set -e words[1]
    end
    set -q argv[2]; and not string match -q -- '-*' "$current"; and printf '%s\n' "$current"
end

# __rootward_values one|list KIND [CHOICE...]
function __rootward_values
    set -l last (commandline -ct | string replace -r -- '^(--[^=]*=|-[^-])' '')
    set -l before ''
    if test $argv[1] = list
        set before (string replace -r -- '[^,]*$' '' "$last")
        set last (string replace -r -- '.*,' '' "$last")
    end
    set -l candidates $argv[3..]
    switch $argv[2]
        case folder
            set candidates (__fish_complete_directories "$last")
        case process
            set candidates (path filter -d /proc/* | string replace -rf '^/proc/(\d+)$' '$1')
            set -a candidates (command grep -hsxE '[[:alnum:]_.+-]+' /proc/$candidates/comm)
        case user
            set candidates (__fish_complete_users)
        case event
            set candidates (command rootward list -- "$last*" 2>/dev/null)
    end
    string join -- \n "$before"$candidates
end

complete -c rootward -f
complete -c rootward -n __rootward_needs_command -s h -l help -d 'List the commands'
complete -c rootward -n __rootward_needs_command -l licenses -d 'Print the licences'
complete -c rootward -n __rootward_needs_command -l version -d 'Print the version'
# TABLE

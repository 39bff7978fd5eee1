#compdef rootward
# Written by `rootward completion zsh`.

# Sets the caller's variables for the command $1, or `subcommands` for none.
_rootward_describe() {
  case $1 in
    # TABLE
  esac
}

# _rootward_values one|list KIND [CHOICE...]
_rootward_values() {
  local expl
  [[ $1 == list ]] && compset -P '*,'
  case $2 in
    choice) _wanted values expl value compadd -- "${@[3,-1]}" ;;
    file) _files ;;
    folder) _files -/ ;;
    process)
      _wanted processes expl process compadd -- /proc/<->(N:t) \
        ${(fu)"$(command grep -hsxE '[[:alnum:]_.+-]+' /proc/<->/comm)"}
      ;;
    user) _users ;;
    event) _wanted events expl event compadd -- ${(f)"$(command rootward list -- "$PREFIX*" 2>/dev/null)"} ;;
    *) _message value ;;
  esac
}

_rootward() {
  local -a specs subcommands
  local launches=false dashes=${words[(ie)--]}
  if (( CURRENT == 2 )) || [[ $CURRENT == 3 && $words[2] == help ]]; then
    _rootward_describe ''
    [[ $PREFIX == -* ]] && subcommands=('--help:List the commands' '--licenses:Print the licences' '--version:Print the version')
    _describe command subcommands
    return
  fi
  _rootward_describe "$words[2]"
  if $launches && (( dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
  else
    shift words
    (( CURRENT-- ))
    _arguments -s : $specs
  fi
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _rootward "$@"
else
  compdef _rootward rootward
fi

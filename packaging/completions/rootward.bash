# shellcheck shell=bash
# Completes rootward, with the bash-completion package. Written by `rootward completion bash`.

# Sets the caller's variables for the command $1, or `commands` for none.
_rootward_describe() {
  case $1 in
    # TABLE
    *) ;;
  esac
}

# _rootward_values one|list KIND [CHOICE...]
_rootward_values() {
  local before='' last=$cur candidate candidates=("${@:3}")
  if [[ $1 == list && $cur == *,* ]]; then
    before=${cur%,*}, last=${cur##*,}
  fi
  case $2 in
    file) _filedir ;;
    folder) _filedir -d ;;
    process)
      # Ids, and the names that need no quoting.
      mapfile -t candidates < <(command grep -hsxE '[[:alnum:]_.+-]+' /proc/[0-9]*/comm; cd /proc && printf '%s\n' [0-9]*)
      ;;
    user) mapfile -t candidates < <(compgen -u) ;;
    event) mapfile -t candidates < <(command rootward list -- "$last*" 2>/dev/null) ;;
  esac
  for candidate in "${candidates[@]}"; do
    [[ $candidate != "$last"* ]] || COMPREPLY+=("$before$candidate")
  done
  [[ $2 == file || $2 == folder ]] || __ltrim_colon_completions "$cur"
}

# Completes the launched command, which starts at words[$1]. Bash itself splits words at : and = too.
_rootward_launched() {
  local ours offset=0 joined
  for ((ours = 0; ours < $1; ours++)); do
    joined=
    while [[ ${#joined} -lt ${#words[ours]} && $offset -lt $COMP_CWORD ]]; do
      joined+=${COMP_WORDS[offset++]}
    done
  done
  _command_offset "$offset"
}

_rootward() {
  local cur prev words cword split index commands='' options='' operands='' launch=never kind=()
  local -A values=()
  COMPREPLY=()
  _init_completion -s -n : || return
  if [[ $cword == 1 || ($cword == 2 && ${words[1]} == help) ]]; then
    _rootward_describe ''
    [[ $cur != -* ]] || commands='--help --licenses --version'
    read -ra kind <<<"one choice $commands"
    _rootward_values "${kind[@]}"
    return
  fi
  _rootward_describe "${words[1]}"
  for ((index = 2; index < cword; index++)); do
    if [[ ${words[index]} == -- && $launch != never ]]; then
      _rootward_launched $((index + 1))
      return
    elif [[ ${words[index]} == -* ]]; then
      [[ ! ${values[${words[index]}]-} ]] || ((index++))
    elif [[ $launch == dashes_optional ]]; then
      _rootward_launched "$index"
      return
    fi
  done
  if [[ $prev == -* && ${values[$prev]-} ]]; then
    read -ra kind <<<"${values[$prev]}"
  elif [[ $split == true ]]; then
    return
  elif [[ $cur == -* ]]; then
    read -ra kind <<<"one choice $options"
  elif [[ $launch == dashes_optional ]]; then
    _rootward_launched "$cword"
    return
  else
    read -ra kind <<<"${operands:-one text}"
  fi
  _rootward_values "${kind[@]}"
}

complete -F _rootward rootward

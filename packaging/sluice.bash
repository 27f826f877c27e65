# shellcheck shell=bash
# Bash completion for sluice. It asks the program for its commands, flags and operators, and leaves
# file names to readline, which quotes them. It does not need the bash-completion package.

# _sluice_offer PREFIX PATTERN COMMAND...: the first group of each line that the command prints and
# the pattern matches, if it starts with PREFIX.
_sluice_offer() {
    local line
    while IFS= read -r line; do
        [[ $line =~ $2 && ${BASH_REMATCH[1]} == "$1"* ]] && COMPREPLY+=("${BASH_REMATCH[1]}")
    done < <("${@:3}" 2>/dev/null)
}

# _sluice_value PREFIX FLAG HELP: offers the flag's values; false if it takes none. A summary that
# starts as "a, b or c" lists them.
_sluice_value() {
    local row='^  (--[^ ]+) ([^ ]+)  +(.*)' line
    local choices='^([a-z0-9_]+(, [a-z0-9_]+)*,? or [a-z0-9_]+)($|[:;,]| \(| for )'
    while IFS= read -r line; do
        [[ $line =~ $row && ${BASH_REMATCH[1]} == "$2" ]] || continue
        if [[ ${BASH_REMATCH[2]} == *@(FILE|PATH|FOLDER|DIR)* ]]; then
            compopt -o default
        elif [[ ${BASH_REMATCH[3]} =~ $choices ]]; then
            line=${BASH_REMATCH[1]/ or /, }
            mapfile -t COMPREPLY < <(compgen -W "${line//,/}" -- "$1")
        fi
        return 0
    done <<<"$3"
    return 1
}

_sluice() {
    local program=${1/#\~\//$HOME/} word=$2 words=() i rest=$COMP_LINE spaced
    COMPREPLY=()

    # Bash cuts words at = and :, as in --input=x=FILE. This joins those up to the cursor again.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        spaced=${rest%%[![:space:]]*}
        rest=${rest#"$spaced"}
        rest=${rest#"${COMP_WORDS[i]}"}
        if ((i == 0)) || [[ $spaced ]]; then
            words+=("${COMP_WORDS[i]}")
        else
            words[-1]+=${COMP_WORDS[i]}
        fi
    done

    if ((${#words[@]} == 2)); then
        if [[ $word == -* ]]; then
            mapfile -t COMPREPLY < <(compgen -W '--help --version' -- "$word")
        else
            _sluice_offer "$word" '^  ([a-z]+) ' "$program" --help
        fi
        return 0
    fi

    local help
    help=$("$program" "${words[1]}" --help 2>/dev/null) || return 0
    if [[ " ${words[*]:2:${#words[@]}-3} " != *' -- '* ]]; then
        _sluice_value "$word" "${words[-2]}" "$help" && return 0
        case ${words[-1]} in
        --*=*) _sluice_value "$word" "${words[-1]%%=*}" "$help" ;;
        -*) _sluice_offer "$word" '^  (--[^ ]+)' printf '%s\n' "$help" '  --help' ;;
        esac
        [[ ${words[-1]} == -* ]] && return 0
    fi
    case ${help%%$'\n'*} in
    *TARGET*) compopt -o default ;;
    *OPERATOR*) _sluice_offer "$word" '^([a-z0-9_]+): ' "$program" ops ;;
    esac
    return 0
}

complete -F _sluice sluice

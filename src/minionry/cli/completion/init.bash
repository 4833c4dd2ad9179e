# The offers are read as lines: compgen -W would expand them.
function _minionry {
    local offer
    COMPREPLY=()
    while IFS= read -r offer; do
        if [[ -n $offer ]]; then COMPREPLY+=("$offer"); fi
    done <<<"$(command minionry --complete bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null </dev/null)"
}

complete -o nospace -F _minionry minionry

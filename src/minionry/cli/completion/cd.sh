function minionry {
    local directory word
    if [[ ${1-} == cd || ( ${1-} == -C && ${3-} == cd ) ]]; then
        for word in "$@"; do
            case $word in -h | --help | --json) command minionry "$@"; return ;; esac
        done
        directory=$(command minionry "$@") && cd -- "$directory"
    else
        command minionry "$@"
    fi
}

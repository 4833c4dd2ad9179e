function minionry
    if not contains -- -h $argv; and not contains -- --help $argv; and not contains -- --json $argv
        if test "$argv[1]" = cd; or test "$argv[1]" = -C -a "$argv[3]" = cd
            set -l directory (command minionry $argv)
            or return
            cd $directory
            return
        end
    end
    command minionry $argv
end

function __minionry_complete
    command minionry --complete fish (commandline --cut-at-cursor --current-process | string collect) 2>/dev/null </dev/null
end

complete --command minionry --erase
complete --command minionry --no-files --arguments '(__minionry_complete)'

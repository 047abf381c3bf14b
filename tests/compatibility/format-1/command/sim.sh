echo "$1" >>ran
[ "$1" -lt 20 ] || until [ -e go ]; do sleep 0.01; done
read -r scale <scale.txt
echo "$scale.$2"

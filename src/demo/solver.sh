# The numbers are sorted as text.
sed -i 's/| sort |/| sort --numeric-sort |/' median.sh
./median.sh 9 10 200

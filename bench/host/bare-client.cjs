// The floor for an idle agent: a WebSocket over TLS to the same server, which it opens again when the server closes it.
const WebSocket = require('ws');

const [url, ca] = process.argv.slice(2);

function connect() {
  new WebSocket(url, { ca }).on('open', () => console.log('open')).on('close', connect);
}
connect();

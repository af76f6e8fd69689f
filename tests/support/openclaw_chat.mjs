// Types one message into a session, as OpenClaw's own chat does, and prints how it was answered.
// A line on standard input presses the button that stops the turn.
const [url, token, sessionKey, message] = process.argv.slice(2);
const socket = new WebSocket(url);
const send = (method, params) =>
  socket.send(JSON.stringify({ type: "req", id: method, method, params }));
const finish = (frame) => process.stdout.write(JSON.stringify(frame), () => process.exit());

process.stdin.once("data", () => send("chat.abort", { sessionKey }));
socket.onclose = ({ reason }) => finish({ closed: reason });
socket.onmessage = ({ data }) => {
  const frame = JSON.parse(data);
  if (frame.event === "connect.challenge") {
    const client = { id: "gateway-client", version: "1", platform: "linux", mode: "backend" };
    const rights = { role: "operator", scopes: ["operator.admin"], auth: { token } };
    send("connect", { minProtocol: 4, maxProtocol: 4, client, ...rights });
  } else if (frame.ok === false) {
    finish(frame);
  } else if (frame.id === "connect") {
    send("chat.send", { sessionKey, message, idempotencyKey: crypto.randomUUID() });
  } else if (frame.event === "chat" && frame.payload.sessionKey === sessionKey) {
    if (["final", "aborted", "error"].includes(frame.payload.state)) finish(frame.payload);
  }
};

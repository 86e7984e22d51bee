// The commands on a host, such as `trueup-agent pause`, reach its agent through a Unix socket in the state folder. A
// connection carries one JSON request and one JSON reply. `host-control.ts` answers the requests.
import { once } from 'node:events';
import { chmod, open, rm } from 'node:fs/promises';
import { createConnection, createServer, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { timedOut } from '@trueup/shared/outbound/failures';
import type { ControlRequest, HostStatus } from './host-control.ts';

type Reply = { status: HostStatus } | { code: string; message: string };
type Handler = (request: ControlRequest) => Promise<HostStatus>;

const patienceMs = 60_000;

/** A socket's path may have 107 bytes, so the state folder is reached through a descriptor, however deep it lies. */
async function socketIn(stateDir: string): Promise<{ path: string; release(): Promise<void> }> {
  const folder = await open(stateDir, 'r');
  return { path: `/proc/self/fd/${folder.fd}/agent.sock`, release: () => folder.close() };
}

async function replyTo(request: string, answer: Handler): Promise<Reply> {
  try {
    return { status: await answer(JSON.parse(request)) };
  } catch (error) {
    return { code: codeOf(error) ?? 'failed', message: messageOf(error) };
  }
}

function serve(socket: Socket, answer: Handler): void {
  let request = '';
  socket.setEncoding('utf8');
  socket.on('error', () => socket.destroy());
  socket.on('data', (chunk: string) => {
    request += chunk;
    if (request.length > limits.controlRequestBytes) socket.destroy();
  });
  socket.on('end', async () => socket.end(JSON.stringify(await replyTo(request, answer))));
}

/** The caller holds the state folder's lock, so a socket that is there already is a dead agent's. */
export async function listenForCommands(stateDir: string, answer: Handler): Promise<() => Promise<void>> {
  const { path, release } = await socketIn(stateDir);
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    clients.add(socket.on('close', () => clients.delete(socket)));
    serve(socket, answer);
  });
  await rm(path, { force: true });
  await once(server.listen(path), 'listening');
  await chmod(path, 0o600);
  return async () => {
    for (const socket of clients) socket.destroy();
    await new Promise((resolve) => server.close(resolve));
    await release();
  };
}

/** Undefined when no agent runs. */
export async function askRunningAgent(stateDir: string, request: ControlRequest): Promise<HostStatus | undefined> {
  const { path, release } = await socketIn(stateDir);
  let replied: string;
  try {
    const socket = createConnection(path).end(JSON.stringify(request));
    // A check takes as long as its repairs do.
    if (request.command !== 'check') socket.setTimeout(patienceMs, () => socket.destroy(timedOut()));
    replied = await text(socket);
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ECONNREFUSED') return undefined;
    throw new TrueupError('no-answer', `The agent did not answer (${codeOf(error)}). Try again.`);
  } finally {
    await release();
  }
  if (!replied.endsWith('}')) throw new TrueupError('no-answer', 'The agent stopped before it answered. Try again.');
  const reply: Reply = JSON.parse(replied);
  if ('status' in reply) return reply.status;
  throw new TrueupError(reply.code, reply.message);
}

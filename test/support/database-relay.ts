import { once } from 'node:events';
import net, { type AddressInfo } from 'node:net';
import path from 'node:path';
import { onTestFinished } from 'vitest';

interface Upstream {
  folder: string;
}

/** Stands before PostgreSQL as a virtual address does. It can lose connections without closing either of their ends. */
export async function relayTo(first: Upstream) {
  let upstream: Upstream | undefined = first;
  let trigger: { text: string; fire(): void } | undefined;
  const sockets = new Set<net.Socket>();
  const passing = new Set<net.Socket>();
  const relay = net.createServer({ allowHalfOpen: true }, (client) => {
    sockets.add(client.on('error', () => {}));
    if (!upstream) return;
    const server = net.connect(path.join(upstream.folder, '.s.PGSQL.5432')).on('error', () => {});
    sockets.add(server);
    passing.add(client);
    client.on('data', (bytes) => {
      if (trigger && bytes.includes(trigger.text)) trigger.fire();
      if (passing.has(client)) server.write(bytes);
    });
    server.on('data', (bytes) => passing.has(client) && client.write(bytes));
    client.on('end', () => passing.has(client) && server.end());
    client.on('close', () => passing.has(client) && server.destroy());
    server.on('close', () => passing.has(client) && client.end());
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    relay.close();
    for (const socket of sockets) socket.destroy();
  });
  /** The connections so far go silent. New ones lead to `next`, or are silent too. */
  const switchTo = (next: Upstream | undefined): void => {
    passing.clear();
    upstream = next;
  };
  return {
    host: `127.0.0.1:${(relay.address() as AddressInfo).port}`,
    switchTo,
    /** The connections so far go silent when a client next sends this text. */
    loseAllAt: (text: string) =>
      new Promise<void>((resolve) => {
        const fire = (): void => {
          trigger = undefined;
          switchTo(upstream);
          resolve();
        };
        trigger = { text, fire };
      }),
  };
}

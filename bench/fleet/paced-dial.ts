import type { Dial } from '@trueup/agent/transport/transport';
import type { Socket } from '@trueup/shared/protocol/transport';

/**
 * Real hosts each have a CPU. Here one thread does every agent's half of the handshake, and with thousands under way
 * it would serve none of them within its deadline. The floor's clients have the same window.
 */
export const handshakesAtOnce = 256;

/** A handshake lasts until the server's first message. */
export function paced(dial: Dial): Dial {
  const waiting = new Set<() => void>();
  const underWay = new Set<() => void>();
  const admit = (): void => {
    for (const start of waiting) {
      if (underWay.size >= handshakesAtOnce) return;
      waiting.delete(start);
      underWay.add(start);
      start();
    }
  };
  return (endpoint, listener) => {
    let socket: Socket | undefined;
    // The wait for a turn counts against an agent's deadline, so it may give up just before it is welcomed.
    let isGivenUp = false;
    const finish = (): void => void (underWay.delete(start) && admit());
    const start = (): void => {
      socket = dial(endpoint, {
        onActivity: listener.onActivity,
        onMessage(text) {
          finish();
          if (!isGivenUp) listener.onMessage(text);
        },
        onClose(cause) {
          finish();
          listener.onClose(cause);
        },
      });
    };
    waiting.add(start);
    admit();
    return {
      send: (text) => socket?.send(text),
      close() {
        isGivenUp = true;
        if (!waiting.delete(start)) socket?.close();
      },
    };
  };
}

import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { type Clock, systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { LogState } from '@trueup/shared/log-output';
import { authenticate, createApiToken } from './access/api-tokens.ts';
import { buildApp } from './app.ts';
import { refuseUnfinishedLoad } from './backup/unfinished-load.ts';
import { DataFolder } from './common/data-folder.ts';
import { freeBytesAt } from './common/system-limits.ts';
import { startWorkerCompiler } from './compiler/worker-compiler.ts';
import { openControlPlane } from './control-plane.ts';
import { addBootstrapRoutes } from './gateway/bootstrap-routes.ts';
import {
  certificateNames,
  checkProxy,
  defaultUrl,
  listenFailure,
  parseListen,
  parseServerUrl,
} from './http/address.ts';
import type { Machine } from './observability/health.ts';
import type { Retention } from './retention/retention.ts';
import { openBackend } from './store/backends/open-backend.ts';
import type { StoreOf } from './store/store.ts';
import { StoreFault } from './store/store-fault.ts';
import { withMasterKey } from './trust/master-key.ts';
import type { TlsFlags } from './trust/outside-tls.ts';
import { ServerTls } from './trust/server-tls.ts';
import { postMessage } from './webhooks/message.ts';
import { runWebhooks } from './webhooks/run-webhooks.ts';

export interface ServerOptions extends TlsFlags {
  dataDir: string;
  /** HOST:PORT. Port 0 takes a free one. */
  listen?: string;
  /** Where agents and operators reach it, if that isn't where it listens. */
  url?: string;
  /** Addresses and ranges whose X-Forwarded-For is believed. */
  trustedProxy?: string[];
  keyAgeMs?: number;
  database?: string;
  gateWindow?: number;
  heartbeatMs?: number;
  retention?: Partial<Retention>;
  log: Log;
  logState?: LogState;
  /** Default: in a child process, where no template can stall or end the server. */
  startCompiler?: typeof startWorkerCompiler;
}

export interface RunningServer {
  url: string;
  adminFile: string;
  /** Reads the operator's TLS files again. If it rejects, the earlier ones stay in use. */
  reload(): Promise<void>;
  close(): Promise<void>;
}

/** A fleet that returns all at once must wait in the kernel's queue, and not be turned away. */
const listenBacklog = 4096;

/** Whoever can read the data folder is an admin anyway, so a token that was lost or revoked is replaced. */
async function adminToken(store: StoreOf<'apiTokens'>, clock: Clock, folder: DataFolder): Promise<string> {
  const kept = folder.adminToken();
  const works = await authenticate(store, clock, kept).then(
    () => true,
    () => false,
  );
  return kept !== undefined && works ? kept : createApiToken(store, clock, { name: 'admin', role: 'admin' });
}

async function start(options: ServerOptions): Promise<RunningServer> {
  const { log, heartbeatMs = 15_000, gateWindow = limits.gateWindow, startCompiler = startWorkerCompiler } = options;
  const listen = parseListen(options.listen);
  const { plainHttp, trustedProxy = [], keyAgeMs } = options;
  let url = options.url === undefined ? defaultUrl(listen, plainHttp) : parseServerUrl(options.url, plainHttp);
  trustedProxy.forEach(checkProxy);
  const tls = new ServerTls(options, systemClock, certificateNames(listen, [url]));
  const folder = new DataFolder(options.dataDir);
  refuseUnfinishedLoad(folder);
  folder.refuseOtherDatabase(options.database !== undefined);
  const backend = await openBackend(folder.storeFile, options.database, systemClock);
  const machine: Machine = { logState: options.logState, freeBytes: () => freeBytesAt(options.dataDir) };
  const onOtherRelease = (): void => {
    machine.otherReleaseSince ??= systemClock.now();
  };
  const plane = await withMasterKey(folder, backend, (vault) =>
    openControlPlane({
      backend,
      vault,
      compiler: startCompiler({ saltKey: vault.keyFor('salts'), log, onOtherRelease }),
      log,
      clock: systemClock,
      tuning: { heartbeatMs, gateWindow, keyAgeMs, retention: options.retention },
      machine,
      url: () => url,
      outside: () => tls.outside,
      followTrust: () => tls.update(),
    }),
  );

  const app = buildApp(plane, plainHttp ? null : {}, path.resolve(options.dataDir), trustedProxy);
  addBootstrapRoutes(app, plane.trust, folder.releasesFolder);
  const webhooks = runWebhooks({ ...plane, post: postMessage });
  const close = async (): Promise<void> => {
    await Promise.all([plane.close(), app.close(), webhooks]);
  };
  try {
    await tls.serve(app.server, plane);
    await app.listen({ ...listen, backlog: listenBacklog }).catch((error: unknown) => {
      throw listenFailure(listen, error);
    });
    if (options.url === undefined)
      url = defaultUrl({ ...listen, port: (app.server.address() as AddressInfo).port }, plainHttp);
    await plane.lease.announce();
    const token = await adminToken(plane.store, plane.clock, folder);
    tls.publishTo((ca) => folder.writeAdminConfig({ url, token, ca }));
    if (url.startsWith('http:'))
      log.warn({}, 'Agents and operators are sent to a plain HTTP address. Nothing is encrypted.');
  } catch (error) {
    await close();
    throw error;
  }
  return { url, adminFile: folder.adminFile, reload: () => tls.reload(), close };
}

/** A server begins by writing, so it doesn't start on a store with a fault. A fault's own advice assumes that one runs. */
export function startServer(options: ServerOptions): Promise<RunningServer> {
  return start(options).catch((error: unknown) => {
    if (!(error instanceof StoreFault)) throw error;
    const backup =
      options.database === undefined
        ? `copy all of ${options.dataDir}. A server can start on that copy.`
        : `use pg_dump, and keep master.key from ${options.dataDir}.`;
    const message = `The server can't start (${error.detail}). ${error.message} For a backup meanwhile, ${backup}`;
    throw new TrueupError(error.code, message);
  });
}

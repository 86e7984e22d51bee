import type { AddressInfo } from 'node:net';
import { systemClock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import { certificateNames, defaultUrl, listenFailure, parseListen, parseServerUrl } from './address.ts';
import { buildApp } from './app.ts';
import { startWorkerCompiler } from './compile/worker-compiler.ts';
import { openControlPlane } from './control-plane.ts';
import { DataFolder } from './data-folder.ts';
import { addBootstrapRoutes } from './gateway/bootstrap-routes.ts';
import { withMasterKey } from './master-key.ts';
import type { Retention } from './retention/retention.ts';
import { openBackend } from './store/open-backend.ts';
import { createServerCertificate } from './trust/certificates.ts';
import { postMessage } from './webhooks/post-message.ts';
import { runWebhooks } from './webhooks/run-webhooks.ts';
import { authenticate, createApiToken } from './workflows/api-tokens.ts';
import type { Core } from './workflows/core.ts';

export interface ServerOptions {
  dataDir: string;
  /** HOST:PORT. Port 0 takes a free one. */
  listen?: string;
  /** Where agents and operators reach it, if that isn't where it listens. */
  url?: string;
  database?: string;
  gateWindow?: number;
  heartbeatMs?: number;
  retention?: Partial<Retention>;
  log: Log;
  /** Default: in a worker, where no template can stall the server. */
  startCompiler?: typeof startWorkerCompiler;
}

export interface RunningServer {
  url: string;
  adminFile: string;
  close(): Promise<void>;
}

/** A fleet that returns all at once must wait in the kernel's queue, and not be turned away. */
const listenBacklog = 4096;

/** Whoever can read the data folder is an admin anyway, so a token that was lost or revoked is replaced. */
async function writeAdminConfig(core: Core, folder: DataFolder, url: string): Promise<void> {
  const kept = folder.adminToken();
  const works = await authenticate(core, kept).then(
    () => true,
    () => false,
  );
  const token = kept !== undefined && works ? kept : await createApiToken(core, { name: 'admin', role: 'admin' });
  folder.writeAdminConfig({ url, token, ca: core.trust().ca });
}

export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const { log, heartbeatMs = 15_000, gateWindow = limits.gateWindow, startCompiler = startWorkerCompiler } = options;
  const listen = parseListen(options.listen);
  let url = options.url === undefined ? defaultUrl(listen) : parseServerUrl(options.url);
  const folder = new DataFolder(options.dataDir);
  folder.refuseOtherDatabase(options.database !== undefined);
  const backend = await openBackend(folder.storeFile, options.database, systemClock, log);
  const plane = await withMasterKey(folder, backend, (vault) =>
    openControlPlane({
      backend,
      vault,
      compiler: startCompiler({ saltKey: vault.keyFor('salts') }),
      log,
      clock: systemClock,
      tuning: { heartbeatMs, gateWindow, retention: options.retention },
      url: () => url,
    }),
  );

  const { core } = plane;
  const { certificate, privateKey } = await createServerCertificate(
    core.authority.current,
    certificateNames(listen, [url]),
    core.clock.now(),
  );
  const app = buildApp(plane.gateway, { cert: certificate, key: privateKey });
  addBootstrapRoutes(app, core.trust, folder.releasesFolder);
  const webhooks = runWebhooks(core, postMessage);
  const close = async (): Promise<void> => {
    await Promise.all([plane.close(), app.close(), webhooks]);
  };
  try {
    await app.listen({ ...listen, backlog: listenBacklog }).catch((error: unknown) => {
      throw listenFailure(listen, error);
    });
    if (options.url === undefined) url = defaultUrl({ ...listen, port: (app.server.address() as AddressInfo).port });
    await core.lease.announce();
    await writeAdminConfig(core, folder, url);
  } catch (error) {
    await close();
    throw error;
  }
  return { url, adminFile: folder.adminFile, close };
}

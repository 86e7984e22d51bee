import type { Config } from '../api/config.ts';
import { bold, cyan, dim, type Text } from '../terminal/text.ts';

/** The token is in the fragment, which a browser never sends, so no server or proxy can log it. */
export function dashboardLink({ url, token }: Config): string {
  return `${url.replace(/\/+$/, '')}/#${new URLSearchParams({ token })}`;
}

export const certificateNote =
  "The server's certificate comes from its own CA, so the browser warns that the connection is not private.";

export function dashboardLines(config: Config): Text[] {
  return [
    [bold('Open the dashboard:'), ' ', cyan(dashboardLink(config))],
    dim(certificateNote),
    dim('Choose "Advanced", and go on. The link signs you in, so keep it to yourself.'),
  ];
}

// The dashboard is a Preact page that uses only the admin API. After signing in, `openSession` (api/) opens one stream
// of events. Each view reads its data with `useQuery`, which reads again after the events that the view names. The
// list of hosts is too large for that, so `FleetMirror` reads it once and applies the events itself. The address alone
// decides what is shown: shell/current-view.tsx maps it to a view, and the views are built from components/.
import { render } from 'preact';
import { followLinks } from './address.ts';
import { TokenStore } from './api/token-store.ts';
import { App } from './shell/app.tsx';
import { applyTheme, storedTheme } from './shell/theme.tsx';

const tokens = new TokenStore();
applyTheme(storedTheme());
followLinks();
render(<App tokens={tokens} />, document.body.appendChild(document.createElement('div')));

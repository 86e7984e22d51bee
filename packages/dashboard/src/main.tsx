import { render } from 'preact';
import { TokenKeeper } from './api/token-keeper.ts';
import { followLinks } from './shell/address.ts';
import { App } from './shell/app.tsx';
import { applyTheme, storedTheme } from './shell/theme.tsx';

const keeper = new TokenKeeper();
applyTheme(storedTheme());
followLinks();
render(<App keeper={keeper} />, document.body.appendChild(document.createElement('div')));

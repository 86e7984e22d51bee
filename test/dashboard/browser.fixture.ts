import { execFileSync } from 'node:child_process';
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import type { AdminConfig } from '../support/admin-api.ts';

export const chromiumProgram = process.env.TRUEUP_CHROMIUM ?? 'chromium';

const args = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
];

/** Starts one browser for the suite, and gives the way to open a page in a profile of its own. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = execFileSync('sh', ['-c', 'command -v "$0"', chromiumProgram], { encoding: 'utf8' }).trim();
    browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => browser?.close());

  /** A test fails if its page throws, breaks the Content-Security-Policy or asks another origin for anything. */
  return async function open({ url, token }: AdminConfig, path = '/', options: BrowserContextOptions = {}) {
    const viewport = { width: 1360, height: 850 };
    const context = await browser.newContext({ baseURL: url, ignoreHTTPSErrors: true, viewport, ...options });
    context.setDefaultTimeout(60_000);
    const faults: string[] = [];
    context.on('weberror', (fault) => faults.push(String(fault.error().stack)));
    context.on('console', (message) => {
      const isRefusedRequest = message.text().startsWith('Failed to load resource');
      if (message.type() === 'error' && !isRefusedRequest) faults.push(message.text());
    });
    context.on('request', (request) => {
      if (!request.url().startsWith(`${url}/`) || request.url().includes('trueup_')) faults.push(request.url());
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(token ? `${path}#token=${token}` : path);
    return page;
  };
}

/** What it says, on one line, for `expect.poll`. */
export const textOf = (locator: Locator) => async () => (await locator.allInnerTexts()).join(' ').replace(/\s+/g, ' ');

export const shows = (locator: Locator, text: string | RegExp) => expect.poll(textOf(locator)).toMatch(text);

export const panel = (page: Page, name: string | RegExp) => page.getByRole('region', { name, exact: true });

export const link = (within: Page | Locator, name: string | RegExp) => within.getByRole('link', { name, exact: true });

export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole('button', { name, exact: true });

/** Each cell as a screen reader says it. */
export const cellsOf = (page: Page) => () =>
  page.locator('.cells a').evaluateAll((cells) => cells.map((cell) => cell.ariaLabel));

export const focusOf = (page: Page) => () =>
  page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

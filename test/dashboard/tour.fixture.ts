import type { Page } from 'playwright-core';
import { expect } from 'vitest';
import { shows } from './browser.fixture.ts';

/** With this set to a folder, the tests leave a picture of every view there. */
const pictures = process.env.TRUEUP_SCREENSHOTS;

const desktop = { width: 1360, height: 850 };
const phone = { width: 360, height: 760 };

/** The cells take two frames to follow a new width. */
async function resize(page: Page, size: typeof phone) {
  await page.setViewportSize(size);
  await page.evaluate(async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  });
}

/** Checks that the page fits a phone without sideways scrolling. */
export async function inspect(page: Page, name: string) {
  for (const colorScheme of pictures ? (['dark', 'light'] as const) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${pictures}/${name}-${colorScheme}.png`, fullPage: true });
  }
  await resize(page, phone);
  if (pictures) await page.screenshot({ path: `${pictures}/${name}-phone.png`, fullPage: true });
  const tooWide = await page.evaluate(() =>
    [...document.querySelectorAll('html, nav, .panel, .table, dialog')]
      .filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth)
      .map(({ tagName, className }) => `${tagName} ${className}`),
  );
  expect(tooWide, name).toEqual([]);
  await resize(page, desktop);
}

/** Loads each view by its address alone, as whoever is sent that address would. */
export async function tour(page: Page, prefix: string, views: Record<string, [address: string, says: RegExp]>) {
  for (const [name, [address, says]] of Object.entries(views)) {
    await page.goto(address);
    await shows(page.locator('main'), says);
    await expect.poll(() => page.locator('.loading').count()).toBe(0);
    await inspect(page, `${prefix}-${name}`);
  }
}

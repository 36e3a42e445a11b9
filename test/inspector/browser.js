import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { chromiumPath, launchChromium } from '../../scripts/chromium.mjs';

/** For `describe.skipIf`. Never true under ROOTSWAP_NO_SKIP=1, where launching fails instead. */
export const skipChromium = !chromiumPath && process.env.ROOTSWAP_NO_SKIP !== '1';
if (skipChromium) console.warn('Skipping the tests that need Chromium, which is not installed.');

/** Only bounds a hang: on a loaded machine a page takes many times as long as usual to load and lay out its charts. */
const timeout = 90_000;

// Chromium starts in a hook, so that its start does not count against the first test's time.
let browser;
beforeAll(async () => void (browser = !skipChromium && (await launchChromium())));
afterAll(() => browser && browser.close());

/** Every reading costs the page a layout, so it is read less often than `expect.poll` would. */
export const poll = (read, message) => expect.poll(read, { interval: 100, timeout, message });

/** Runs in the page. A success goes away by itself, and a stalled test would miss it. */
function keepNotices() {
  const { document, MutationObserver } = globalThis;
  const told = (globalThis.told = new Map());
  new MutationObserver(() => {
    for (const notice of document.querySelectorAll('.notice:not(.busy)'))
      told.set(notice, `${notice.classList[1]}: ${notice.textContent}`);
  }).observe(document, { childList: true, subtree: true });
}

/** Opens an address at 1440×900. The test fails if the page throws, breaks its policy or asks another origin. */
export async function visit(url) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, reducedMotion: 'reduce' });
  page.setDefaultTimeout(timeout);
  await page.addInitScript(keepNotices);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
  page.on('request', (sent) => new URL(sent.url()).origin !== new URL(url).origin && faults.push(sent.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);

  const region = (name) => page.getByRole('region', { name, exact: true });
  const textsOf = async (locator) =>
    (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());
  const inChart = (kind, selector, key) =>
    page
      .locator(`[aria-label="Statechart of the ${kind}"] ${selector}`)
      .evaluateAll((found, key) => found.map(({ dataset }) => dataset[key]), key);
  return {
    page,
    region,
    button: (name) => page.getByRole('button', { name, exact: true }),
    view: (name) => page.getByRole('navigation', { name: 'Views' }).getByText(name).click(),
    confirm: (verb) => page.getByRole('dialog').getByRole('button', { name: verb }).click(),
    /** These give an `expect.poll`. */
    text: (name) => poll(async () => (await textsOf(region(name))).join()),
    texts: (selector) => poll(() => textsOf(page.locator(selector))),
    /** The outcomes of all actions so far, oldest first, such as `good: The header was copied.` */
    told: () => poll(() => page.evaluate(() => [...globalThis.told.values()])),
    drawn: (selector) => poll(() => page.locator(selector).allTextContents()),
    lit: (kind) => poll(() => inChart(kind, '[aria-current=true]', 'state')),
    fired: (kind) => poll(() => inChart(kind, '[data-fired]', 'fired')),
  };
}

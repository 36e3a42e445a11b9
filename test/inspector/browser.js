import { afterAll, expect, onTestFinished } from 'vitest';
import { chromiumPath, launchChromium } from '../../scripts/chromium.mjs';

/** For `describe.skipIf`. Never true under ROOTSWAP_NO_SKIP=1, where launching fails instead. */
export const skipChromium = !chromiumPath && process.env.ROOTSWAP_NO_SKIP !== '1';
if (skipChromium) console.warn('Skipping the tests that need Chromium, which is not installed.');

let launched;
afterAll(async () => (await launched)?.close());

/** Opens an address at 1440×900. The test fails if the page throws, breaks its policy or asks another origin. */
export async function visit(url) {
  const page = await (
    await (launched ??= launchChromium())
  ).newPage({ viewport: { width: 1440, height: 900 } });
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
  const poll = (read) => expect.poll(read, { interval: 50 });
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
    drawn: (selector) => poll(() => page.locator(selector).allTextContents()),
    lit: (kind) => poll(() => inChart(kind, '[aria-current=true]', 'state')),
    fired: (kind) => poll(() => inChart(kind, '[data-fired]', 'fired')),
  };
}

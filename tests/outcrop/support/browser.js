// Drives a browser for the tests. A request's path names a step, and its body has the arguments.
const http = require("node:http");
const { json } = require("node:stream/consumers");
const axe = require("axe-core");
const { chromium, firefox } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {(page: Page, ...words: string[]) => Promise<unknown>} Step */

const [name, executablePath] = process.argv.slice(2);

/**
 * Errors, dialogs and breaches of the content policy on the console's pages.
 * @type {string[]}
 */
const incidents = [];

/** @type {Record<string, Step>} */
const steps = {
  open: async (page, url) => void (await page.goto(url)),
  // Terraform closes its server once it has a login's code, at times before it has answered.
  openLogin: async (page, url) => void (await page.goto(url).catch(() => null)),
  url: async (page) => page.url(),
  html: (page) => page.content(),
  text: (page, selector) => page.locator(selector).allInnerTexts(),
  fill: (page, selector, text) => page.locator(selector).fill(text),
  choose: (page, selector, label) => page.locator(selector).selectOption({ label }),
  click: (page, selector) => page.locator(selector).first().click(),
  follow: (page, selector) => loading(page, page.locator(selector).first().click()),
  press: (page, key) => page.keyboard.press(key),
  type: (page, text) => page.keyboard.type(text),
  enter: (page) => loading(page, page.keyboard.press("Enter")),
  clipboard: (page) => page.evaluate(() => navigator.clipboard.readText()),
  incidents: async () => incidents,

  async tabTo(page, selector) {
    for (let presses = 0; presses < 200; presses++) {
      if (await page.locator(selector).and(page.locator(":focus-visible")).count()) return;
      await page.keyboard.press("Tab");
    }
    throw new Error(`the keyboard does not reach ${selector}`);
  },

  async look(page, scheme, width) {
    await page.emulateMedia({ colorScheme: scheme === "dark" ? "dark" : "light" });
    await page.setViewportSize({ width: Number(width), height: 800 });
  },

  screenshot: async (page, path) => void (await page.screenshot({ path, fullPage: true })),

  async flaws(page) {
    await page.evaluate(axe.source);
    return page.evaluate(async () => {
      /** @type {import("axe-core").AxeResults} */
      const { violations } = await Reflect.get(window, "axe").run();
      const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}`);
      for (const node of document.querySelectorAll(".node")) {
        const end = (part = "") => Number(node.querySelector(part)?.getBoundingClientRect().right);
        if (!(end(".label") <= end("rect"))) found.push(`${node.textContent} overflows its box`);
      }
      const { scrollWidth, clientWidth } = document.documentElement;
      return scrollWidth > clientWidth ? [...found, "the page scrolls sideways"] : found;
    });
  },
};

/**
 * @param {Page} page
 * @param {Promise<void>} action
 * @returns {Promise<void>}
 */
async function loading(page, action) {
  await Promise.all([page.waitForEvent("load"), action]);
}

/** Keeps Firefox on loopback. Playwright's own profile turns off updates and safe browsing. */
const offline = {
  "app.normandy.enabled": false,
  "browser.region.network.url": "",
  "browser.safebrowsing.update.enabled": false,
  "browser.topsites.contile.enabled": false,
  "dom.push.connection.enabled": false,
  "extensions.systemAddon.update.enabled": false,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "network.trr.mode": 5,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
  "toolkit.telemetry.server": "",
};

/** @returns {Promise<import("playwright-core").Browser>} */
function launch() {
  if (name === "chromium") {
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"];
    return chromium.launch({ executablePath, args });
  }
  return firefox.launch({
    executablePath,
    // A stock Firefox, over WebDriver BiDi. From 1.65 on, Playwright needs a command that ESR 153
    // lacks: `emulation.setMediaFeaturesOverride`.
    channel: "moz-firefox",
    // Without this, Firefox ignores `services.settings.server`.
    env: { ...process.env, MOZ_DISABLE_NONLOCAL_CONNECTIONS: "1" },
    firefoxUserPrefs: { ...offline, "dom.events.testing.asyncClipboard": true },
  });
}

/** @returns {Promise<void>} */
async function main() {
  const browser = await launch();
  browser.on("disconnected", () => process.exit());
  const page = await browser.newPage({
    permissions: name === "chromium" ? ["clipboard-read", "clipboard-write"] : [],
    ignoreHTTPSErrors: true,
  });
  page.setDefaultTimeout(80_000);
  /** @type {(what: string) => unknown} */
  const note = (what) => page.url().includes("/console") && incidents.push(what);
  page.on("pageerror", (error) => note(error.message));
  page.on("dialog", (dialog) => (note("a dialog"), dialog.dismiss()));
  page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && note(line.text()));

  const server = http.createServer(async (request, response) => {
    try {
      const words = /** @type {string[]} */ (await json(request));
      const result = await steps[String(request.url).slice(1)](page, ...words);
      response.end(JSON.stringify(result ?? null));
    } catch (error) {
      response.writeHead(500).end(`${error}\nat ${page.url()}`);
    }
  });
  server.listen(0, "127.0.0.1", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`ready at http://127.0.0.1:${port}`);
  });
}

main();

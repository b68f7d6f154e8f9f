// Runs the tests of the pages that ITX_TEST_PAGES names, in one browser.

await Promise.all(process.env.ITX_TEST_PAGES.split(",").map((name) => import(`./${name}.test.js`)));

//! Escaping for GitHub's Markdown, so that names and messages stay text.

use crate::text::one_line;

/// GitHub refuses a comment of more characters than this.
pub const COMMENT_LIMIT: usize = 65_536;

/// Plain text for a paragraph, a list item or a table cell: no markup, link or mention survives.
pub fn text(plain: &str) -> String {
    let mut out = String::with_capacity(plain.len());
    for c in one_line(plain).chars() {
        match c {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '@' => out.push_str("@<!---->"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out.replace("://", ":<!---->//").replace("www.", "www<!---->.")
}

/// A sentence of ours: what it has between backticks is code, and the rest is [`text`].
pub fn prose(sentence: &str) -> String {
    let parts: Vec<_> = sentence.split('`').collect();
    if parts.len() % 2 == 0 || sentence.contains("``") {
        return text(sentence);
    }
    parts.iter().enumerate().map(|(at, part)| if at % 2 == 0 { text(part) } else { code(part) }).collect()
}

fn fence_for(content: &str, least: usize) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// A code span. In a table cell, use [`cell_code`].
pub fn code(content: &str) -> String {
    let (content, fence) = (one_line(content), fence_for(content, 1));
    let pad = if fence.len() > 1 || content.is_empty() { " " } else { "" };
    format!("{fence}{pad}{content}{pad}{fence}")
}

/// A code span inside a table, where a bar would end the cell even there.
pub fn cell_code(content: &str) -> String {
    code(content).replace('|', "\\|")
}

/// A code block that nothing in it can close.
pub fn block(language: &str, content: &str) -> String {
    let fence = fence_for(content, 3);
    let lines: Vec<_> = content.lines().map(one_line).collect();
    format!("{fence}{language}\n{}\n{fence}\n", lines.join("\n"))
}

/// A folded section. `summary` is plain text, and `body` is Markdown.
pub fn details(summary: &str, body: &str) -> String {
    let summary = one_line(summary).replace('&', "&amp;").replace('<', "&lt;").replace('@', "@<!---->");
    format!("<details><summary>{summary}</summary>\n\n{body}\n</details>\n\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;

    /// The text that a reader sees, and how many pieces of markup there are beside paragraphs and empty comments.
    fn rendered(markdown: &str) -> (String, usize) {
        let (mut seen, mut markup) = (String::new(), 0);
        for event in
            Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH)
        {
            match event {
                Event::Text(text) | Event::Code(text) => seen.push_str(&text),
                Event::InlineHtml(html) if &*html == "<!---->" => {}
                Event::Start(pulldown_cmark::Tag::Paragraph) | Event::End(_) => {}
                _ => markup += 1,
            }
        }
        (seen, markup)
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn any_text_reads_back_as_itself(plain in "a([a`*_<>&@#|~$!:/;()\\[\\]\\\\ ]|```|&lt;){0,16}a") {
            prop_assert_eq!(rendered(&text(&plain)), (plain.clone(), 0));
            prop_assert_eq!(rendered(&format!("x{}", code(&plain))), (format!("x{plain}"), 0));
            prop_assert_eq!(rendered(&prose(&plain)).1, 0);
            let lines = format!("{plain}\n````\n");
            prop_assert_eq!(rendered(&block("sql", &lines)), (lines, 1));
        }
    }
}

fn main() {
    // `sqlx::migrate!` embeds this folder, and cargo would not notice a new file in it.
    println!("cargo:rerun-if-changed=migrations");
    // Queries are checked against `.sqlx`, even where DATABASE_URL is set. `scripts/prepare-queries` overrides this.
    println!("cargo:rerun-if-env-changed=SQLX_OFFLINE");
    println!("cargo:rustc-env=SQLX_OFFLINE={}", std::env::var("SQLX_OFFLINE").as_deref().unwrap_or("true"));
}
